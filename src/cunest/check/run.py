"""Builds a program, runs it, and gathers the verdict."""

from __future__ import annotations

import math
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cunest.check.findings import Finding, read_findings
from cunest.errors import CompileError
from cunest.program.cpu import build

CLEAN, FAULTS, NOT_RUN = 0, 1, 2


@dataclass
class Verdict:
    faults: list[Finding] = field(default_factory=list)
    exit_code: int | None = None
    """The program's own: minus the signal's number if one ended it, None if it never ran."""
    problem: str | Finding | None = None
    """Why the program was not built, or did not reach its end."""
    interrupted_by: signal.Signals | None = None

    @property
    def status(self) -> int:
        if self.interrupted_by:
            return 128 + self.interrupted_by
        return FAULTS if self.faults else NOT_RUN if self.problem else CLEAN


def check(
    files: Sequence[Path],
    options: Sequence[str] = (),
    args: Sequence[str] = (),
    timeout: float | None = None,
) -> Verdict:
    """The program shares this process's standard streams. Ctrl-C ends it, and keeps its faults."""
    with _recording_signals() as received:
        try:
            with tempfile.TemporaryDirectory(prefix="cunest-") as folder:
                executable = build(files, options, Path(folder), checked=True)
                argv = [files[0].stem, *args]
                verdict = Verdict() if received else _run(executable, argv, timeout, received)
                _add_findings(verdict, executable)
        except (CompileError, OSError) as error:
            verdict = Verdict(problem=str(error))
    if received:
        verdict.interrupted_by = received[0]
        verdict.problem = f"interrupted by {received[0].name}"
    return verdict


@contextmanager
def _recording_signals() -> Iterator[list[signal.Signals]]:
    """Signals that would end this process are added to the list instead, unless it ignores them."""
    received: list[signal.Signals] = []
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


def _add_findings(verdict: Verdict, executable: Path) -> None:
    for finding in read_findings(executable.with_name("findings"), executable):
        if finding.kind == "stopped":
            verdict.problem = finding
        else:
            verdict.faults.append(finding)
    verdict.faults = _without_consequences(verdict.faults, gave_up=bool(verdict.exit_code))


def _without_consequences(faults: list[Finding], gave_up: bool) -> list[Finding]:
    """A leak follows from a free that failed, and from a fault that made the program give up."""
    others = [fault for fault in faults if fault.kind != "leak"]
    if others and gave_up:
        return others
    meant = {fault.facts.get("start") for fault in others if fault.kind.endswith("-free")}
    return [fault for fault in faults if fault.kind != "leak" or fault.facts["start"] not in meant]


def _run(
    executable: Path, argv: list[str], timeout: float | None, signals: list[signal.Signals]
) -> Verdict:
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    env["CUNEST_CHECK_FOLDER"] = str(executable.parent)
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    with subprocess.Popen(argv, executable=executable, env=env) as process:
        while process.poll() is None and not signals and time.monotonic() < deadline:
            time.sleep(0.005)
        still_running = process.poll() is None
        process.kill()
    code = process.returncode
    if still_running and not signals:
        problem = f"the program was still running after {timeout:g} s, and was ended"
        return Verdict(exit_code=code, problem=problem)
    problem_text = f"the program ended with {signal.strsignal(-code)}" if code < 0 else None
    return Verdict(exit_code=code, problem=problem_text)
