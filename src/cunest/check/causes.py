"""The likely cause of a finding, where the evidence shows one."""

import re

from cunest.check.describe import NEST_CURE, count
from cunest.check.findings import Finding, source_line, source_lines
from cunest.compile.cpu.lines import Line

_ALLOCATION = re.compile(r"\bcuda(?:Malloc\w*|HostAlloc)\s*\([^,&]*&\s*\(?\s*(\w+)\s*\)?\s*,")
_HEADER = re.compile(r"\b(?!(?:if|for|while|switch)\b)(\w+)\s*\(([^(){};]*)\)\s*(?:const\s*)?\{")
_POINTER_BYTES = 8


def likely_cause(finding: Finding) -> str | None:
    return (
        _failed_allocation(finding)
        or _pointer_by_value(finding)
        or _short_fill(finding)
        or _short_block(finding)
        or _lost_with_holder(finding)
        or _copied_owner(finding)
    )


def _failed_allocation(finding: Finding) -> str | None:
    if line := finding.line("failed"):
        return f"The allocation of {count(finding.facts['size'])} at {line} failed."
    return None


def _pointer_by_value(finding: Finding) -> str | None:
    candidates = finding.sites["at"][:1] if finding.kind == "leak" else finding.live
    for line in candidates:
        if found := _allocates_its_parameter(line):
            function, name = found
            return (
                f"{function} takes '{name}' by value, so the allocation at {line} sets only its "
                "own copy. Pass a pointer or a reference to the pointer, or return it."
            )
    return None


def _allocates_its_parameter(line: Line) -> tuple[str, str] | None:
    lines = source_lines(line.file)[: line.number]
    allocation = _ALLOCATION.search(lines[-1]) if lines else None
    headers = list(_HEADER.finditer("\n".join(lines))) if allocation else []
    if allocation and headers and re.search(rf"\*\s*{allocation[1]}\s*(,|$)", headers[-1][2]):
        return headers[-1][1], allocation[1]
    return None


def _short_fill(finding: Finding) -> str | None:
    facts, line = finding.facts, finding.line("filled")
    if finding.kind != "uninit-read" or line is None or facts["filled_bytes"] >= facts["size"]:
        return None
    filled, size = facts["filled_bytes"], facts["size"]
    text = f"The call at {line} filled only {filled:,} of the {count(size)}."
    if size % filled == 0 and size // filled % facts["bytes"] == 0:
        return f"{text} That is the number of elements: multiply it by sizeof ({size // filled})."
    if filled == _POINTER_BYTES:
        return f"{text} That is the size of a pointer: look for sizeof(pointer)."
    return text


def _short_block(finding: Finding) -> str | None:
    facts, line = finding.facts, finding.line("allocated")
    if finding.cause != "outside" or facts["address"] != facts["start"] or not facts["size"]:
        return None
    ratio, rest = divmod(facts["bytes"], facts["size"])
    if line is None or "call" not in facts:
        return None
    if not rest and ratio in (2, 4, 8, 12, 16):
        return (
            f"The copy is {ratio} times as long as the block, so the allocation at {line} may "
            "count elements: multiply it by sizeof."
        )
    if facts["size"] == _POINTER_BYTES:
        return f"The allocation at {line} has the size of a pointer: look for sizeof(pointer)."
    return None


def _lost_with_holder(finding: Finding) -> str | None:
    if finding.kind == "leak" and (line := finding.line("holder_freed")):
        return (
            f"The block that held the pointer was freed at {line}. Freeing an outer array does "
            "not free what its elements point to, so free those first. "
            f"{NEST_CURE} makes a nest, which frees all of its blocks at once."
        )
    return None


def _copied_owner(finding: Finding) -> str | None:
    if finding.kind not in ("double-free", "use-after-free"):
        return None
    for line in finding.sites.get("freed", [])[1:]:
        if "<<<" in source_line(line):
            return (
                f"The launch at {line} copied an argument, and the copy's destructor freed the "
                "block. Pass a view that owns nothing."
            )
    return None
