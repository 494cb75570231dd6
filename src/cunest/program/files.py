"""A program's source files, and what it is linked with."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cunest.errors import CompileError

LANGUAGES = {".cu": "cuda", ".c": "c", ".cpp": "c++", ".cc": "c++", ".cxx": "c++"}


@dataclass(frozen=True)
class Unit:
    file: Path
    language: str
    options: tuple[str, ...]
    """One word each: those that `read_options` takes, -isystem=DIR, -iquote=DIR and -fopenmp."""


@dataclass(frozen=True)
class Program:
    name: str
    units: tuple[Unit, ...]
    members: tuple[Unit, ...] = ()
    """Of static libraries: each is linked only if it defines something that is needed."""
    link_options: tuple[str, ...] = ()
    problem: str | None = None
    """Why it cannot be built, where that is known beforehand."""


def program_of(files: Sequence[Path], options: Sequence[str]) -> Program:
    check_files(files)
    units = (Unit(file, language_of(file), tuple(options)) for file in files)
    return Program(files[0].stem, tuple(units))


def language_of(file: Path) -> str:
    return LANGUAGES[file.suffix.lower()]


def check_files(files: Sequence[Path]) -> None:
    for file in files:
        check_exists(file)
        if file.suffix.lower() not in LANGUAGES:
            raise CompileError(f"{file}: expected a name that ends in {', '.join(LANGUAGES)}")


def check_exists(file: Path) -> None:
    if not file.is_file():
        raise CompileError(f"{file}: {'not a file' if file.exists() else 'no such file'}")


def as_argument(path: Path) -> str:
    """The compiler must not take a name for an option, or for a file of options."""
    return f"./{path}" if str(path).startswith(("-", "@", "=")) else str(path)
