"""Lets threads that talk through `volatile` memory take turns.

A block's threads run one after another until they wait, and such code has nothing that waits. The
points added here change only the order of the threads, so a name taken for volatile by mistake
does no harm.
"""

import re
from collections.abc import Iterator

from cunest.compile.cpu.source import Source

_DECLARATION = re.compile(r"volatile\b((?:[\w\s:*&<>]|\(\(retain,\s*\w+\)\))*)(?=[\[,;=)])")
_NAME = re.compile(r"([A-Za-z_]\w*)\s*$")
# An array's initialiser starts with a brace or a quote.
_STORE = re.compile(r"(?:\s*\[[^][]*\])*\s*(?:[-+*/%&|^]|<<|>>)?=(?!=|\s*(?:\{|\w*\"))")
_DECLARES = re.compile(r"\s*[\w:<>]+[\s*&]+\w[\w\s*&]*(?:=(?!=)|\{)")

_Name = tuple[str, int, int]


def add_turns(source: Source) -> None:
    names = list(_volatile_names(source))
    stores, polls = _stores(source, names), set(_polls(source, names))
    for start, end in _constant_bodies(source) if stores or polls else ():
        stores = {at for at in stores if not start < at < end}
        polls = {at for at in polls if not start < at < end}
    for at in stores:
        source.insert(at, "(::cunest::cpu::InStep(), ")
        source.insert(source.closing(at - 1), ")")
    for at in polls:
        source.insert(at, "cunest_cpu_poll(), ")


def _stores(source: Source, names: list[_Name]) -> set[int]:
    """Where the index starts in each `name[index] = value`."""
    code, stores = source.code, set()
    for name, start, end in names:
        for match in re.compile(rf"(?<![\w.>]){name}\s*\[").finditer(code, start, end):
            if _STORE.match(code, source.closing(match.end() - 1) + 1):
                stores.add(match.end())
    return stores


def _polls(source: Source, names: list[_Name]) -> Iterator[int]:
    """Where each condition of a `while` starts that reads volatile memory."""
    for match in re.finditer(r"while(?<!\wwhile)\s*\(", source.code):
        at = match.end()
        condition = source.code[at : source.closing(at - 1)]
        known = {"volatile", *(name for name, start, end in names if start <= at < end)}
        polls = known.intersection(re.findall(r"\w+", condition))
        # A member's name is known outside its struct.
        polls |= {name for name, *_ in names} & {*re.findall(r"(?:\.|->)\s*(\w+)", condition)}
        if polls and not _DECLARES.match(condition) and source.is_users(at):
            yield at


def _constant_bodies(source: Source) -> Iterator[tuple[int, int]]:
    """Code that may run in the compiler cannot wait."""
    for match in re.finditer(r"conste(?:xpr|val)\s+\w", source.code):
        if source.is_users(match.start()):
            after = next(source.outermost(r"[{;]", match.end()), None)
            if after and after[0] == "{":
                yield after.start(), source.closing(after.start())


def _volatile_names(source: Source) -> Iterator[_Name]:
    """Each that the user declares, with the range in which it is known."""
    for match in _DECLARATION.finditer(source.code):
        name = _NAME.search(match[1])
        if name and source.is_users(match.start()):
            yield name[1], match.end(), _scope_end(source, match.end())


def _scope_end(source: Source, at: int) -> int:
    closing = next(source.outermost(r"[)}]", at), None)
    if closing is None:
        return len(source.code)
    if closing[0] == "}":
        return closing.start()
    # A parameter is known in the body that follows.
    after = next(source.outermost(r"[{;]", closing.end()), None)
    return source.closing(after.start()) if after and after[0] == "{" else at
