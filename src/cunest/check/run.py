"""Builds a program, runs it, and gathers the verdict."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cunest.check.build import build
from cunest.check.findings import Finding, read_findings
from cunest.errors import CompileError

CLEAN, FAULTS, NOT_RUN = 0, 1, 2


@dataclass
class Verdict:
    faults: list[Finding] = field(default_factory=list)
    exit_code: int | None = None
    """The program's own: minus the signal's number if one ended it, None if it never ran."""
    problem: str | Finding | None = None
    """Why the program was not built, or did not reach its end."""

    @property
    def status(self) -> int:
        return FAULTS if self.faults else NOT_RUN if self.problem else CLEAN


def check(
    files: Sequence[Path],
    options: Sequence[str] = (),
    args: Sequence[str] = (),
    timeout: float | None = None,
) -> Verdict:
    """The program shares this process's standard streams."""
    try:
        with tempfile.TemporaryDirectory(prefix="cunest-") as folder:
            return _check_in(Path(folder), files, options, args, timeout)
    except (CompileError, OSError) as error:
        return Verdict(problem=str(error))


def _check_in(
    scratch: Path,
    files: Sequence[Path],
    options: Sequence[str],
    args: Sequence[str],
    timeout: float | None,
) -> Verdict:
    executable = build(files, options, scratch)
    verdict = _run(executable, [files[0].stem, *args], timeout)
    for finding in read_findings(scratch / "findings", executable):
        if finding.kind == "stopped":
            verdict.problem = finding
        else:
            verdict.faults.append(finding)
    verdict.faults = _without_consequences(verdict.faults, gave_up=bool(verdict.exit_code))
    return verdict


def _without_consequences(faults: list[Finding], gave_up: bool) -> list[Finding]:
    """A leak follows from a free that failed, and from a fault that made the program give up."""
    others = [fault for fault in faults if fault.kind != "leak"]
    if others and gave_up:
        return others
    meant = {fault.facts.get("start") for fault in others if fault.kind.endswith("-free")}
    return [fault for fault in faults if fault.kind != "leak" or fault.facts["start"] not in meant]


def _run(executable: Path, argv: list[str], timeout: float | None) -> Verdict:
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    env["CUNEST_CHECK_FOLDER"] = str(executable.parent)
    with subprocess.Popen(argv, executable=executable, env=env) as process:
        try:
            code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            problem = f"the program was still running after {timeout:g} s, and was ended"
            return Verdict(exit_code=-signal.SIGKILL, problem=problem)
        finally:
            process.kill()
    problem_text = f"the program ended with {signal.strsignal(-code)}" if code < 0 else None
    return Verdict(exit_code=code, problem=problem_text)
