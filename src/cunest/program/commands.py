"""The command lines that a build system writes down."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from cunest.errors import CompileError

_OPTIONS_FILE = re.compile(r"(?:--options-file|-optf)(?:=(.*))?")
# CMake leaves a dollar sign escaped for the shell, and sometimes for make as well.
_DOLLAR = re.compile(r"\\\$\$?")


def read_text(file: Path) -> str:
    try:
        data = file.read_bytes()
    except OSError as error:
        raise CompileError(f"could not read {shown(file)}: {error.strerror}") from None
    if b"\0" in data:
        raise CompileError(f"{shown(file)} has a NUL byte; it must be UTF-8 text, not UTF-16")
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def split(text: str, origin: Path) -> list[str]:
    try:
        return shlex.split(_DOLLAR.sub("$", text))
    except ValueError as error:
        raise CompileError(f"{shown(origin)}: {str(error).lower()} in: {text.strip()}") from None


def expand(words: Iterable[str], folder: Path, within: tuple[Path, ...] = ()) -> Iterator[str]:
    """With the contents of each response file in its place. The command runs in `folder`."""
    rest = iter(words)
    for word in rest:
        if match := _OPTIONS_FILE.fullmatch(word):
            names = (match[1] or next(rest, "")).split(",")
        elif word.startswith("@"):
            names = [word[1:]]
        else:
            yield word
            continue
        for file in (locate(name, folder) for name in names):
            if file in within:
                raise CompileError(f"{shown(file)}: this file of options names itself")
            yield from expand(split(read_text(file), file), folder, (*within, file))


def locate(name: str, folder: Path) -> Path:
    """One spelling for each file. The file itself may be a link, with its own neighbours."""
    path = folder / name
    return Path(os.path.normpath(Path(os.path.realpath(path.parent), path.name)))


def shown(path: Path) -> Path:
    """Relative, if it is in the working folder."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
