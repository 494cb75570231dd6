"""Takes apart the C++ declarations that symbols demangle to, and matches names against them."""

import re
from collections.abc import Iterable

from cunest.errors import ArgumentError

_OPENING, _CLOSING = "(<[{", ")>]}"


class UnknownName(ArgumentError, KeyError, AttributeError):
    """A name that a module does not have, whether it was asked for as a key or an attribute."""

    def __str__(self) -> str:
        return str(self.args[0])


def split(declaration: str) -> tuple[str, str | None]:
    """A kernel's qualified name and its parameter list, which `extern "C"` hides."""
    declaration = declaration.removeprefix("void ")
    if not declaration.endswith(")"):
        return declaration, None
    depth = 0
    for at in reversed(range(len(declaration))):
        depth += (declaration[at] == ")") - (declaration[at] == "(")
        if not depth:
            return declaration[:at], declaration[at:]
    return declaration, None


def normal(name: str) -> str:
    """`name` without the spaces that do not matter."""
    return re.sub(r"\s*(\W)\s*", r"\1", " ".join(name.split())).removeprefix("::")


def is_plain_name(name: str) -> bool:
    """Whether `name` can only be a C++ name, with or without template arguments."""
    if not re.fullmatch(r"(::)?[A-Za-z_][\w:<>,*&()\[\]+\-. ]*", name, re.ASCII) or "*/" in name:
        return False
    depth = 0
    for letter in normal(name):
        depth += (letter in _OPENING) - (letter in _CLOSING)
        if depth < 0 or (depth == 0 and letter in ",*&+-.)] "):
            return False
    return depth == 0


def matches(name: str, declarations: Iterable[str]) -> list[str]:
    """The declarations that `name` means most exactly.

    A name may leave out the parameters, then the template arguments, then the namespace,
    unless it starts with `::`.
    """
    wanted = normal(name)
    spellings = {declaration: _spellings(declaration) for declaration in declarations}
    for rank in range(3 if name.lstrip().startswith("::") else 5):
        if found := [each for each, spelled in spellings.items() if spelled[rank] == wanted]:
            return found
    return []


def _spellings(declaration: str) -> list[str]:
    name, parameters = split(declaration)
    name = normal(name)
    stem, bracket, arguments = name.partition("<")
    short = stem.rpartition("::")[2]
    return [name + normal(parameters or ""), name, stem, short + bracket + arguments, short]
