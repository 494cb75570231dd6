"""How far a long run has come: its launches and its faults."""

import sys
import time
from collections.abc import Collection
from pathlib import Path

from cunest.check.describe import count
from cunest.check.findings import read_findings
from cunest.check.status_line import StatusLine
from cunest.check.verdict import Verdict

_QUIET_SECONDS = 2
_SECONDS_BETWEEN = 0.25


class Progress:
    """Make it before the program starts."""

    def __init__(
        self, line: StatusLine, executable: Path, name: str, ignored: Collection[str]
    ) -> None:
        self.line, self.executable, self.name, self.ignored = line, executable, name, ignored
        # emulator/runtime/progress.cpp counts in this file.
        self.launches = executable.with_name("launches")
        self.launches.write_bytes(bytes(8))
        self.findings = executable.with_name("findings")
        self.findings.touch()
        self.bytes_seen = 0
        self.so_far = Verdict()
        self.start = time.monotonic()
        self.due = self.start + _QUIET_SECONDS

    def update(self) -> None:
        if time.monotonic() < self.due:
            return
        if self._has_new_findings():
            self.so_far.add(read_findings(self.findings, self.executable), self.ignored)
        launches = int.from_bytes(self.launches.read_bytes(), sys.byteorder)
        faults = self.so_far.faults
        text = f"cunest check: {self.name}: {time.monotonic() - self.start:.0f} s, "
        text += f"{launches:,} {'launch' if launches == 1 else 'launches'}, "
        text += count(len(faults), "fault")
        if faults:
            text += f" (latest: {faults[-1].kind} at {faults[-1].line() or 'an unknown line'})"
        self.line.show(text)
        self.due = time.monotonic() + _SECONDS_BETWEEN

    def _has_new_findings(self) -> bool:
        """The file also grows by a count after each launch that repeats a fault."""
        with self.findings.open("rb") as file:
            file.seek(self.bytes_seen)
            lines, end, _ = file.read().rpartition(b"\n")
        self.bytes_seen += len(lines) + len(end)
        return b'"kind"' in lines
