"""Preprocessed C++, with just enough structure to match brackets and to name places."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cunest.compile.recipe import INCLUDE_DIR
from cunest.errors import CompileError

_OPAQUE = re.compile(
    r"""\n\#[^\n]*
      | "(?<=R")(?P<fence>[^\s()\\"]{0,16})\(.*?\)(?P=fence)"
      | "(?:[^"\\\n]|\\.)*"
      | '(?:(?<![0-9A-Fa-f]')|(?<=u8')|(?<=case'))(?:[^'\\\n]|\\.)+'""",
    re.VERBOSE | re.DOTALL,
)
_MARKER = re.compile(r'^# (\d+) "((?:[^"\\]|\\.)*)"([ \d]*)$', re.MULTILINE)
_BRACKET = re.compile(r"[][(){}]")
_SEPARATOR = re.compile(r"[][(){},<>]")


class Place(NamedTuple):
    file: str
    line: int
    system: bool


class Source:
    """`code` is `text` with its literals and directives blanked, at the same offsets."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.code = _OPAQUE.sub(_blank, "\n" + text)[1:]
        self._edits: list[tuple[int, int, str]] = []

    def closing(self, start: int) -> int:
        """The offset of the bracket that closes the one at `start`."""
        depth = 0
        for match in _BRACKET.finditer(self.code, start):
            depth += 1 if match[0] in "([{" else -1
            if depth == 0:
                return match.start()
        raise self.error(start, f"this '{self.code[start]}' is never closed")

    def opening(self, end: int) -> int:
        """The offset of the bracket, round, square or angle, that the one at `end` closes."""
        close = self.code[end]
        open_ = {")": "(", "]": "[", ">": "<"}[close]
        at = end - 1
        while at >= 0 and self.code[at] != open_:
            if self.code[at] in (close, ")", "]"):
                at = self.opening(at)
            at -= 1
        if at < 0:
            raise self.error(end, f"this '{close}' closes nothing")
        return at

    def outermost(self, pattern: str, start: int) -> Iterator[re.Match[str]]:
        """Matches from `start` on that are in no bracket opened since. One may be an opening."""
        search = re.compile(f"(?P<found>{pattern})|[({{[]").search
        while match := search(self.code, start):
            if match["found"]:
                yield match
            opens = match[0] in ("(", "[", "{")
            start = self.closing(match.start()) + 1 if opens else match.end()

    def split(self, start: int, end: int) -> list[tuple[int, int]]:
        """The ranges between the commas of a list of declarations."""
        ranges, depth, angles = [], 0, 0
        for match in _SEPARATOR.finditer(self.code, start, end):
            if match[0] in "([{)]}":
                depth += 1 if match[0] in "([{" else -1
            elif depth == 0 and match[0] in "<>":
                angles = max(angles + (1 if match[0] == "<" else -1), 0)
            elif depth == 0 and angles == 0:
                ranges.append((start, match.start()))
                start = match.end()
        return [*ranges, (start, end)]

    def one_line(self, start: int, end: int) -> str:
        """A copy of some text that can be put elsewhere without moving any line."""
        return re.sub(r"\n(#.*)?", " ", self.text[start:end])

    def replace(self, start: int, end: int, text: str, keep_lines: bool = True) -> None:
        """With `keep_lines`, the range's line ends and line markers follow the new text."""
        kept = re.findall(r"(?:\n#.*)*\n", self.text[start:end]) if keep_lines else []
        self._edits.append((start, end, text + "".join(kept)))

    def insert(self, at: int, text: str) -> None:
        self._edits.append((at, at, text))

    def edited(self) -> str:
        parts, done = [], 0
        for start, end, text in sorted(self._edits, key=lambda edit: edit[:2]):
            parts += [self.text[done:start], text]
            done = max(done, end)
        return "".join([*parts, self.text[done:]])

    @cached_property
    def _markers(self) -> list[re.Match[str]]:
        return list(_MARKER.finditer(self.text))

    def place(self, offset: int) -> Place:
        marker = self._markers[bisect_right(self._markers, offset, key=re.Match.start) - 1]
        line = int(marker[1]) + self.text.count("\n", marker.end(), offset) - 1
        return Place(_unquote(marker[2]), line, "3" in marker[3])

    def is_users(self, offset: int) -> bool:
        """Whether the code there is neither the system's nor cunest's."""
        place = self.place(offset)
        return not place.system and not place.file.startswith(str(INCLUDE_DIR))

    def included(self) -> set[str]:
        """The headers that were read, but for the system's."""
        return {_unquote(marker[2]) for marker in self._markers if marker[3] == " 1"}

    def all_included(self) -> set[Path]:
        """The headers that were read, with the system's."""
        entered = (marker for marker in self._markers if marker[3].startswith(" 1"))
        return {Path(_unquote(marker[2])).absolute() for marker in entered}

    def error(self, offset: int, message: str) -> CompileError:
        place = self.place(offset)
        return CompileError(f"{place.file}:{place.line}: error: {message}")


def quote(text: str) -> str:
    """A C string literal."""
    return '"' + re.sub(r'[\\"\x00-\x1f]', lambda m: f"\\{ord(m[0]):03o}", text) + '"'


def _unquote(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text)


def _blank(match: re.Match[str]) -> str:
    filler = " " * (len(match[0]) - 1)
    return "\n" + filler if match[0][0] == "\n" else '"' + filler
