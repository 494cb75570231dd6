"""Gives a hook to each use of a `__device__` variable by its name, so that its races are seen.

The compiler checks no access that it can see is within a variable. A use that is left alone only
goes unchecked, so this skips whatever might not be an expression.
"""

import re
from collections.abc import Iterator

from cunest.compile.cpu.source import Source

_QUALIFIER = re.compile(r"__attribute__\(\(retain(?:\)\)|, used, section\([^)]*\)\)\))")
_VARIABLE = re.compile(r"(?![^=;]*\bconst(?:expr)?\b)[\w\s:<>*]+?[\s*](\w+)\s*(?=[=;[,])")
_NEXT_VARIABLE = re.compile(r",[\s*]*(\w+)\s*[=;[,]")
_FUNCTION = re.compile(r"cunest_global_marker|__attribute__\(\(retain\)\)")


def hide_device_variables(source: Source) -> None:
    code = source.code
    uses: set[tuple[int, int]] = set()
    if not (names := set(_variables(source))):
        return
    for head, start, end in _device_functions(source):
        for name in names.intersection(re.findall(r"\w+", code[start:end])):
            if not _may_declare(code[head:end], name):
                uses.update(_uses(source, name, start, end))
    for start, end in uses:
        source.insert(start, "::cunest::cpu::hide(")
        source.insert(end, ")")


def _uses(source: Source, name: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    before = r"[=(+\-/%|^!~?;{})[,]|(?<!<<)<|(?<!:):|\belse|\breturn|\bdo"
    pattern = re.compile(rf"({before})\s*({name})\b(?!\s*(?:\(|::))(?=\s*(:)?)")
    for match in pattern.finditer(source.code, start, end):
        if match[3] and match[1] in ";{}":  # a label
            continue
        # A comma leads to a declaration only in a list that a semicolon ends.
        if match[1] != "," or next(source.outermost(r"[;)}\]]", match.end()))[0] != ";":
            yield match.span(2)


def _variables(source: Source) -> Iterator[str]:
    """The user's, but for those that are const."""
    for match in _QUALIFIER.finditer(source.code):
        if source.is_users(match.start()) and (first := _VARIABLE.match(source.code, match.end())):
            yield first[1]
            for mark in source.outermost(r"[,;]", first.end()):
                if mark[0] == ";":
                    break
                if other := _NEXT_VARIABLE.match(source.code, mark.start()):
                    yield other[1]


def _may_declare(function: str, name: str) -> bool:
    """Or takes its type."""
    before = r"(?<!\breturn)(?<!\belse)(?<=[\w>])[\s*&]+|decltype\s*\(\s*|auto[\s&]*\[[\w\s,]*"
    return bool(re.search(rf"(?:{before}){name}\b", function))


def _device_functions(source: Source) -> Iterator[tuple[int, int, int]]:
    """Where each of the user's starts, and the brackets of its body."""
    for match in _FUNCTION.finditer(source.code):
        if source.is_users(match.start()):
            after = next(source.outermost(r"[{;=]", match.end()), None)
            if after and after[0] == "{" and "(" in source.code[match.end() : after.start()]:
                yield match.end(), after.start(), source.closing(after.start())
