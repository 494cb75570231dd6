"""Verdicts as SARIF 2.1.0, for tools that show findings beside the code."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import cunest
from cunest.check.describe import describe
from cunest.check.findings import Finding
from cunest.check.kinds import KINDS
from cunest.check.report import message, other_places, problems
from cunest.check.verdict import Verdict
from cunest.compile.cpu.lines import Line

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ROOT = "SRCROOT"


def as_sarif(verdicts: Sequence[Verdict]) -> str:
    """Files in the working folder are named relative to it."""
    results: dict[tuple[str, Line | None], dict[str, Any]] = {}
    for verdict in verdicts:
        for finding in verdict.faults:
            # Several targets may reach one fault of a library.
            result = results.setdefault((finding.kind, finding.line()), _result(finding))
            result["occurrenceCount"] += finding.count
            if verdict.target:
                result.setdefault("properties", {"targets": []})["targets"].append(verdict.target)
    rules = [{"id": kind, "shortDescription": _text(text)} for kind, text in KINDS.items()]
    errors = [{"level": "error", "message": _text(text)} for text in problems(verdicts)]
    run = {
        "tool": {"driver": {"name": "cunest", "version": cunest.__version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": errors}],
        "originalUriBaseIds": {_ROOT: {"uri": Path.cwd().as_uri().removesuffix("/") + "/"}},
        "results": list(results.values()),
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _result(finding: Finding) -> dict[str, Any]:
    line, fix = finding.line(), describe(finding)[1]
    related = [
        {"id": number, **_location(place), "message": _text(f"{words.strip()} {place}")}
        for number, (words, place) in enumerate(_related(finding), 1)
    ]
    return {
        "ruleId": finding.kind,
        "level": "error",
        "message": _text(f"{message(finding)} {fix}".strip()),
        "locations": [_location(line)] if line else [],
        "relatedLocations": related,
        "occurrenceCount": 0,
    }


def _related(finding: Finding) -> Iterator[tuple[str, Line]]:
    listed = [(words, line) for words, line in other_places(finding) if line]
    yield from listed
    text, done = message(finding), {finding.line(), *(line for _, line in listed)}
    known = [*(line for lines in finding.sites.values() for line in lines), *finding.live]
    for line in dict.fromkeys(known):
        if line not in done and re.search(rf"(?<!\S){re.escape(str(line))}(?!\d)", text):
            yield "likely cause at", line


def _location(line: Line) -> dict[str, Any]:
    file = Path(os.path.realpath(line.file))
    if file.is_relative_to(Path.cwd()):
        artifact = {"uri": quote(os.fsencode(file.relative_to(Path.cwd()))), "uriBaseId": _ROOT}
    else:
        artifact = {"uri": file.as_uri()}
    return {
        "physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line.number}}
    }


def _text(text: str) -> dict[str, str]:
    """A byte of a file's name that is not UTF-8 has no place in JSON."""
    return {"text": text.encode(errors="replace").decode()}
