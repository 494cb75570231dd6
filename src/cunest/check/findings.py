"""The facts that the runtime wrote down, with the user's lines in place of addresses."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from cunest.compile.cpu.lines import Line, user_lines
from cunest.compile.cpu.rewrite import SHARED_PREFIX
from cunest.compile.elf import demangle

_SITES = (
    *("at", "launched", "allocated", "freed", "filled", "holder_freed", "failed"),
    *("other", "other_launched"),
)
_ASSIGNED = re.compile(r"(\w+)(?:\s*\[[^=]*\])?\s*=(?!=)|cudaMalloc\s*\([^,]*?(\w+)\W*,")


@dataclass
class Finding:
    """emulator/runtime/ says which facts and sites each cause has."""

    kind: str
    cause: str
    facts: dict[str, Any]
    sites: dict[str, list[Line]]
    """For each, the user's lines from the innermost call out."""
    live: list[Line]
    count: int

    def line(self, site: str = "at") -> Line | None:
        return next(iter(self.sites.get(site, ())), None)


def read_findings(file: Path, executable: Path) -> list[Finding]:
    """In the order in which they happened. Those of one kind on one line are folded."""
    records: dict[int, dict[str, Any]] = {}
    counts: dict[int, int] = {}
    for text in file.read_text(errors="replace").splitlines() if file.exists() else ():
        try:
            record = json.loads(text)
        except ValueError:  # The program was killed as it wrote.
            continue
        if "count" in record:
            counts[record["id"]] = record["count"]
        elif record["id"] not in records or record["order"] < records[record["id"]]["order"]:
            records[record["id"]] = record
    if not records:
        return []

    traces = [record[site] for record in records.values() for site in _SITES if site in record]
    traces += [trace for record in records.values() for trace in record.get("live", ())]
    traces += [one["at"] for record in records.values() for one in record.get("failures", ())]
    lines = user_lines(executable, {offset for trace in traces for offset in trace})

    def resolve(trace: list[int]) -> list[Line]:
        return list(dict.fromkeys(line for offset in trace for line in lines[offset]))

    folded: dict[tuple[str, Line | None], Finding] = {}
    for record in sorted(records.values(), key=lambda record: (record["order"], record["id"])):
        if symbol := record.get("symbol"):
            record["name"] = demangle(symbol).rpartition("::")[2].removeprefix(SHARED_PREFIX)
        finding = Finding(
            record["kind"],
            record["cause"],
            record,
            {site: resolve(record[site]) for site in _SITES if site in record},
            [line for trace in record.get("live", ()) for line in resolve(trace)[:1]],
            counts.get(record["id"], 1),
        )
        if finding.cause == "device-variable" and record.get("name") and (line := finding.line()):
            finding.sites["at"][0] = _last_mention(record["name"], line)
        if failures := record.get("failures"):
            _blame(finding, [(resolve(one["at"]), one) for one in failures])
        first = folded.setdefault((finding.kind, finding.line()), finding)
        if first is not finding and finding.kind == "leak":
            first.facts["blocks"] += record["blocks"]
            first.facts["bytes"] += record["bytes"]
        elif first is not finding:
            first.count += finding.count
    return list(folded.values())


def _blame(finding: Finding, failures: list[tuple[list[Line], dict[str, Any]]]) -> None:
    """A null does not tell which allocation gave it, so go by the names on the line of its use."""
    used = finding.sites["at"]
    words = set(re.findall(r"\w+", " ".join(map(_text, used[:1]))))

    def named(lines: list[Line]) -> bool:
        matches = _ASSIGNED.finditer(" ".join(map(_text, lines)))
        return any((match[1] or match[2]) in words for match in matches)

    lines, failure = next((one for one in reversed(failures) if named(one[0])), failures[-1])
    finding.sites |= {"at": lines, "used": used}
    finding.facts |= failure


def _text(line: Line) -> str:
    return source_line(line).partition("//")[0]


def _last_mention(name: str, line: Line) -> Line:
    """No hook pins a direct load to its line, so the compiler may move it down to its use."""
    before = source_lines(line.file)[max(line.number - 20, 0) : line.number]
    for back, text in enumerate(reversed(before)):
        if re.search(rf"\b{re.escape(name)}\b", re.sub(r'".*?"|//.*|\w+Symbol.*', "", text)):
            return line if "__" in text else Line(line.file, line.number - back)
    return line


def source_line(line: Line) -> str:
    """Empty if the line cannot be read."""
    return "".join(source_lines(line.file)[line.number - 1 : line.number])


@lru_cache(maxsize=64)
def source_lines(file: str) -> list[str]:
    """Empty if the file cannot be read."""
    try:
        data = Path(file).read_bytes()
    except OSError:
        return []
    return [line.decode("utf-8-sig", "replace") for line in data.splitlines()]
