"""A program's source files."""

from collections.abc import Sequence
from pathlib import Path

from cunest.errors import CompileError

_LANGUAGES = {".cu": "cuda", ".c": "c", ".cpp": "c++", ".cc": "c++", ".cxx": "c++"}


def language_of(file: Path) -> str:
    return _LANGUAGES[file.suffix.lower()]


def check_files(files: Sequence[Path]) -> None:
    for file in files:
        if not file.is_file():
            raise CompileError(f"{file}: {'not a file' if file.exists() else 'no such file'}")
        if file.suffix.lower() not in _LANGUAGES:
            raise CompileError(f"{file}: expected a name that ends in {', '.join(_LANGUAGES)}")


def as_argument(path: Path) -> str:
    """The compiler must not take a name for an option, or for a file of options."""
    return f"./{path}" if str(path).startswith(("-", "@", "=")) else str(path)
