"""From code addresses to the user's files and lines."""

import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from cunest.compile.cpu import tools
from cunest.compile.recipe import INCLUDE_DIR
from cunest.errors import CompileError

_FRAME = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")
_LIBRARY = re.compile(
    r"/include/(?:\S+/)?(?:c\+\+|bits|cccl|thrust|cuda/std)/|^/usr/include/|/include/curand\w*\.h$"
)


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def user_lines(binary: Path, offsets: Iterable[int]) -> dict[int, list[Line]]:
    """For each offset, its line and those that it was inlined into. Libraries are left out."""
    return {
        offset: [*filter(_is_users, lines)] for offset, lines in _lines(binary, offsets).items()
    }


def _is_users(line: Line) -> bool:
    return not line.file.startswith((str(INCLUDE_DIR), "??")) and not _LIBRARY.search(line.file)


def _lines(binary: Path, offsets: Iterable[int]) -> dict[int, list[Line]]:
    lines: dict[int, list[Line]] = {offset: [] for offset in offsets}
    try:
        output = tools.run(["addr2line", "-a", "-i", "-e", binary], "\n".join(map(hex, lines)))
    except CompileError:
        return lines
    frames: list[Line] = []
    for text in output.split("\n"):
        if re.fullmatch(r"0x[0-9a-f]+", text):
            frames = lines[int(text, 16)]
        elif (match := _FRAME.fullmatch(text)) and int(match[2]):
            frames.append(Line(re.sub(r"^(\./)+", "", match[1]), int(match[2])))
    return lines


def first_line(image: bytes, trace: Sequence[int]) -> Line | None:
    """The innermost line of the user's in a backtrace of offsets."""
    return next(filter(_is_users, _backtrace(image, trace)), None)


def all_files(image: bytes, trace: Sequence[int]) -> set[str]:
    """Those that a backtrace passes through, libraries too."""
    return {line.file for line in _backtrace(image, trace)}


def _backtrace(image: bytes, trace: Sequence[int]) -> list[Line]:
    try:
        with tempfile.NamedTemporaryFile(prefix="cunest-") as file:
            file.write(image)
            file.flush()
            lines = _lines(Path(file.name), trace)
    except OSError:
        return []
    return [line for offset in trace for line in lines[offset]]
