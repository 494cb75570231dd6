"""Builds programs, runs them, and gathers their verdicts."""

import math
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cunest.check.findings import read_findings
from cunest.check.progress import Progress
from cunest.check.status_line import status_line
from cunest.check.verdict import Verdict
from cunest.compile import environment
from cunest.errors import CompileError
from cunest.program.cpu import Builder
from cunest.program.files import Program, program_of
from cunest.program.project import programs_of

Signals = list[signal.Signals]


class Settings(NamedTuple):
    args: Sequence[str]
    timeout: float | None
    """For each program."""
    ignored: Sequence[str]


@contextmanager
def recording_signals() -> Iterator[Signals]:
    """Signals that would end this process are added to the list instead, unless it ignores them."""
    received: Signals = []
    ending = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    previous = {
        number: signal.signal(number, lambda number, _: received.append(signal.Signals(number)))
        for number in (ending if threading.current_thread() is threading.main_thread() else ())
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def check_files(
    files: Sequence[Path], options: Sequence[str], settings: Settings, signals: Signals
) -> Iterator[Verdict]:
    return _check_each(lambda: [program_of(files, options)], False, settings, signals)


def check_project(
    folder: Path, names: Sequence[str], options: Sequence[str], settings: Settings, signals: Signals
) -> Iterator[Verdict]:
    return _check_each(lambda: programs_of(folder, names, options), True, settings, signals)


def _check_each(
    find: Callable[[], Sequence[Program]], named: bool, settings: Settings, signals: Signals
) -> Iterator[Verdict]:
    """The programs share this process's standard streams. A signal ends them, and keeps faults."""
    try:
        programs = find()
        with tempfile.TemporaryDirectory(prefix="cunest-") as folder:
            builder = Builder(Path(folder), checked=True, cancelled=lambda: bool(signals))
            for program in programs:
                verdict = _check(builder, program, settings, signals)
                verdict.target = program.name if named else None
                yield verdict
                if verdict.interrupted_by:
                    break
    except (CompileError, OSError) as error:
        yield Verdict(problem=str(error))


def _check(builder: Builder, program: Program, settings: Settings, signals: Signals) -> Verdict:
    verdict = Verdict()
    try:
        executable = builder.build(program)
        if not signals:
            verdict = _run(executable, program.name, settings, signals)
        verdict.add(read_findings(executable.with_name("findings"), executable), settings.ignored)
    except (CompileError, OSError) as error:
        verdict.problem = str(error)
    if signals:
        verdict.interrupted_by = signals[0]
        verdict.problem = f"interrupted by {signals[0].name}"
    return verdict


def _run(executable: Path, name: str, settings: Settings, signals: Signals) -> Verdict:
    env = environment.for_children()
    env["CUNEST_CHECK_FOLDER"] = str(executable.parent)
    env["CUNEST_IGNORE"] = ",".join(settings.ignored)
    timeout = math.inf if settings.timeout is None else settings.timeout
    deadline = time.monotonic() + timeout
    with status_line() as line:
        progress = Progress(line, executable, name, settings.ignored) if line else None
        with subprocess.Popen([name, *settings.args], executable=executable, env=env) as process:
            try:
                while process.poll() is None and not signals and time.monotonic() < deadline:
                    time.sleep(0.005)
                    if progress:
                        progress.update()
                still_running = process.poll() is None
            finally:
                process.kill()
    code = process.returncode
    if still_running and not signals:
        problem = f"the program was still running after {timeout:g} s, and was ended"
        return Verdict(exit_code=code, problem=problem)
    problem_text = f"the program ended with {signal.strsignal(-code)}" if code < 0 else None
    return Verdict(exit_code=code, problem=problem_text)
