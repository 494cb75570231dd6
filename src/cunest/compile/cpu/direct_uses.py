"""Gives a hook to each use of a `__device__` variable by its name, so that its races are seen.

The compiler checks no access that it can see is within a variable. A use that is left alone only
goes unchecked, so this skips whatever might not be an expression.
"""

import re
from collections.abc import Iterator

from cunest.compile.cpu.source import Source

_QUALIFIER = re.compile(r"__attribute__\(\(retain(?:\)\)|, used, section\([^)]*\)\)\))")
_VARIABLE = re.compile(r"(?![^=;]*\bconst(?:expr)?\b)[\w\s:<>*]+?[\s*](\w+)\s*[=;[]")
_FUNCTION = re.compile(r"cunest_global_marker|__attribute__\(\(retain\)\)")


def hide_device_variables(source: Source) -> None:
    code = source.code
    declared = (
        _VARIABLE.match(code, match.end())
        for match in _QUALIFIER.finditer(code)
        if source.is_users(match.start())
    )
    uses: set[tuple[int, int]] = set()
    if not (names := {match[1] for match in declared if match}):
        return
    for head, start, end in _device_functions(source):
        for name in names.intersection(re.findall(r"\w+", code[start:end])):
            if not _may_declare(code[head:end], name):
                use = re.compile(
                    rf"(?:[=(+\-/%|^!?;{{}})]|\belse|\breturn)\s*({name})\b(?!\s*[(:])"
                )
                uses |= {match.span(1) for match in use.finditer(code, start, end)}
    for start, end in uses:
        source.insert(start, "::cunest::cpu::hide(")
        source.insert(end, ")")


def _may_declare(function: str, name: str) -> bool:
    """Or takes its type."""
    before = r"(?<!\breturn)(?<!\belse)(?<=[\w>])[\s*&]+|decltype\s*\(\s*"
    return bool(re.search(rf"(?:{before}){name}\b", function))


def _device_functions(source: Source) -> Iterator[tuple[int, int, int]]:
    """Where each of the user's starts, and the brackets of its body."""
    for match in _FUNCTION.finditer(source.code):
        if source.is_users(match.start()):
            after = next(source.outermost(r"[{;=]", match.end()), None)
            if after and after[0] == "{" and "(" in source.code[match.end() : after.start()]:
                yield match.end(), after.start(), source.closing(after.start())
