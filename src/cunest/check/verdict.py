"""What checking one program came to."""

import signal
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from cunest.check.findings import Finding

CLEAN, FAULTS, NOT_RUN = 0, 1, 2


@dataclass
class Verdict:
    faults: list[Finding] = field(default_factory=list)
    exit_code: int | None = None
    """The program's own: minus the signal's number if one ended it, None if it never ran."""
    problem: str | Finding | None = None
    """Why the program was not built, or did not reach its end."""
    interrupted_by: signal.Signals | None = None
    target: str | None = None
    """Its name in a project."""

    def add(self, findings: Sequence[Finding], ignored: Collection[str]) -> None:
        faults = []
        for finding in findings:
            if finding.kind == "stopped":
                self.problem = finding
            else:
                faults.append(finding)
        faults = _without_consequences(faults, gave_up=bool(self.exit_code))
        self.faults = [fault for fault in faults if fault.kind not in ignored]


def exit_status(verdicts: Sequence[Verdict]) -> int:
    for verdict in verdicts:
        if verdict.interrupted_by:
            return 128 + verdict.interrupted_by
    if any(verdict.faults for verdict in verdicts):
        return FAULTS
    return NOT_RUN if any(verdict.problem for verdict in verdicts) else CLEAN


def _without_consequences(faults: list[Finding], gave_up: bool) -> list[Finding]:
    """A leak follows from a free that failed, and from a fault that made the program give up."""
    others = [fault for fault in faults if fault.kind != "leak"]
    if others and gave_up:
        return others
    meant = {fault.facts.get("start") for fault in others if fault.kind.endswith("-free")}
    return [fault for fault in faults if fault.kind != "leak" or fault.facts["start"] not in meant]
