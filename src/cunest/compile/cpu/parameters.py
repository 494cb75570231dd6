"""Finds the names in a parameter list. Their types are then `decltype`'s business."""

import re
from typing import NamedTuple

from cunest.compile.cpu.source import Source

_IGNORED = frozenset(
    {"const", "volatile", "register", "__restrict__", "__restrict"}
    | {"struct", "class", "union", "enum", "typename"}
)
_BUILT_IN = frozenset(
    {"void", "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double"}
    | {"__int128"}
)
_TOKEN = re.compile(r"(?P<word>[A-Za-z_$][\w$]*)(?P<scope>\s*::)?|::|\.\.\.|\S")


class Parameter(NamedTuple):
    start: int
    end: int
    """Before its default value."""
    name: str | None
    gap: int
    """Where its name is, or would be."""
    dots: str
    """`...` for a pack."""


def parameters(source: Source, brackets: tuple[int, int]) -> list[Parameter]:
    start, end = brackets[0] + 1, brackets[1]
    if source.code[start:end].strip() in ("", "void"):
        return []
    return [_read(source, first, last) for first, last in source.split(start, end)]


def _read(source: Source, start: int, end: int) -> Parameter:
    default = next(source.outermost(r"(?<![=!<>])=(?!=)|\)", start)).start()
    end = min(end, default)
    at, typed, qualified, angles, dots = start, False, False, 0, ""
    while token := _TOKEN.search(source.code, at, end):
        text, at = token[0], token.end()
        if angles or text == "<":
            angles += (text == "<") - (text == ">")
            at = source.closing(token.start()) + 1 if text == "(" else at
        elif text in ("__attribute__", "decltype", "alignas"):
            typed |= text == "decltype"
            at = source.closing(source.code.index("(", at)) + 1
        elif source.code.startswith("[[", token.start()):
            at = source.closing(token.start()) + 1
        elif text in ("[", ")"):
            return Parameter(start, end, None, token.start(), dots)
        elif text == "...":
            dots = text
        elif text == "::" or (token["scope"] and token["word"] not in _IGNORED):
            qualified = True
        elif token["word"] and token["word"] not in _IGNORED:
            if typed and not qualified and text not in _BUILT_IN:
                return Parameter(start, end, text, token.start(), dots)
            typed, qualified = True, text == "template"
        elif text == "*":
            qualified = False
    return Parameter(start, end, None, end, dots)
