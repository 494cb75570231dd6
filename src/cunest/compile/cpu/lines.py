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
_LIBRARY = re.compile(r"/include/(?:\S+/)?(?:c\+\+|bits|cccl|thrust|cuda/std)/|^/usr/include/")


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def user_lines(binary: Path, offsets: Iterable[int]) -> dict[int, list[Line]]:
    """For each offset, its line and those that it was inlined into. Libraries are left out."""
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
            file = re.sub(r"^(\./)+", "", match[1])
            if not file.startswith((str(INCLUDE_DIR), "??")) and not _LIBRARY.search(file):
                frames.append(Line(file, int(match[2])))
    return lines


def first_line(image: bytes, trace: Sequence[int]) -> Line | None:
    """The innermost line of the user's in a backtrace of offsets."""
    try:
        with tempfile.NamedTemporaryFile(prefix="cunest-") as file:
            file.write(image)
            file.flush()
            lines = user_lines(Path(file.name), trace)
    except OSError:
        return None
    return next((line for offset in trace for line in lines[offset]), None)
