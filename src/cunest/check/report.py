"""Verdicts as text for people, and as JSON for programs."""

import json
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from cunest.check.causes import likely_cause
from cunest.check.describe import count, describe
from cunest.check.findings import Finding, source_line
from cunest.check.verdict import Verdict
from cunest.compile.cpu.lines import Line

_MOST_SHOWN = 20
_MOST_CALLERS = 4


def as_json(verdicts: Sequence[Verdict]) -> str:
    faults = []
    for verdict in verdicts:
        for finding in verdict.faults:
            file, line = finding.line() or (None, None)
            fault = {"kind": finding.kind, "file": file, "line": line, "message": message(finding)}
            faults.append(fault | ({"target": verdict.target} if verdict.target else {}))
    exit_code = next((verdict.exit_code for verdict in verdicts if verdict.exit_code != 0), 0)
    document: dict[str, object] = {"faults": faults, "exit_code": exit_code}
    if errors := problems(verdicts):
        document["error"] = "\n".join(errors)
    if targets := [_target(verdict) for verdict in verdicts if verdict.target]:
        document["targets"] = targets
    return json.dumps(document, indent=2) + "\n"


def _target(verdict: Verdict) -> dict[str, object]:
    error = {"error": _problem(verdict.problem)} if verdict.problem else {}
    return {"name": verdict.target, "exit_code": verdict.exit_code, **error}


def message(finding: Finding) -> str:
    return " ".join(filter(None, [describe(finding)[0] + ".", likely_cause(finding)]))


def problems(verdicts: Sequence[Verdict]) -> list[str]:
    return [_label(verdict) + _problem(verdict.problem) for verdict in verdicts if verdict.problem]


def print_report(verdict: Verdict) -> None:
    """On standard error, in colour on a terminal. Only a target is reported when it is clean."""
    console = Console(stderr=True, soft_wrap=True)
    for finding in verdict.faults[:_MOST_SHOWN]:
        console.print(Text("\n").join(_paragraph(finding)), end="\n\n")
    notes = [_problem(verdict.problem)] if verdict.problem else []
    if verdict.faults:
        hidden = len(verdict.faults) - _MOST_SHOWN
        rest = f", of which --json has the other {hidden}" if hidden > 0 else ""
        notes.append(count(len(verdict.faults), "fault") + rest)
    elif verdict.exit_code and not verdict.problem:
        notes.append(f"no faults, but the program's exit status was {verdict.exit_code}")
    elif verdict.target and not verdict.problem:
        notes.append("no faults")
    for note in notes:
        console.print(Text.assemble(("cunest check: ", "bold"), _printable(_label(verdict) + note)))


def _label(verdict: Verdict) -> str:
    return f"target {verdict.target}: " if verdict.target else ""


def _problem(problem: str | Finding) -> str:
    if isinstance(problem, str):
        return problem
    line = problem.line()
    return (f"{line}: " if line else "") + describe(problem)[0]


def other_places(finding: Finding) -> Iterator[tuple[str, Line | None]]:
    """Each with the words that lead up to it. The text and SARIF both show these."""
    facts = finding.facts
    for caller in finding.sites["at"][1 : 1 + _MOST_CALLERS]:
        yield "called from", caller
    if "thread" in facts:
        thread = f"thread {tuple(facts['thread'])} of block {tuple(facts['block'])}"
        yield f"in {thread}, launched at", finding.line("launched")
    if "other" in finding.sites:
        noun = "barrier" if finding.kind == "bad-barrier" else "access"
        yield f"the other {noun} is at", finding.line("other")
    if "other_launched" in finding.sites:
        yield "the other work was queued at", finding.line("other_launched")
    if used := finding.line("used"):
        yield "used at", used
    if finding.kind != "leak" and "allocated" in finding.sites:
        yield f"allocated by {facts['allocator']} at", finding.line("allocated")
    if "freed" in finding.sites:
        yield f"freed by {facts['releaser']} at", finding.line("freed")
        for caller in finding.sites["freed"][1:][-1:]:
            yield "  called from", caller


def _paragraph(finding: Finding) -> Iterator[Text]:
    what, fix = describe(finding)
    line = finding.line()
    place = _printable(f"{line or 'unknown line'}: ")
    yield Text.assemble((place, "bold"), (finding.kind, "bold red"), f": {what}")
    if line and (code := _code(line)):
        yield Text.assemble((f"{line.number:6} | ", "dim"), code)
    for words, other in other_places(finding):
        yield _note(words, other)
    if finding.count > 1:
        yield Text(f"  {finding.count:,} times on this line; this was the first")
    if cause := likely_cause(finding):
        yield Text.assemble(("  likely cause: ", "bold yellow"), _printable(cause))
    yield Text.assemble(("  fix: ", "bold green"), fix)


def _note(words: str, line: Line | None) -> Text:
    if line is None:
        return Text(f"  {words} an unknown line")
    code = _code(line)
    return Text.assemble(_printable(f"  {words} {line}"), (f":  {code}" if code else "", "dim"))


def _code(line: Line) -> str:
    text = source_line(line).strip()
    return _printable(text if len(text) <= 160 else text[:157] + "...")


def _printable(text: str) -> str:
    """A source file or its name may hold bytes that would command the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text)
