"""A temporary folder for a compiler to work in."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cunest.errors import CompileError


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A failure of the system in it, such as a full disk, is a `CompileError`."""
    try:
        with tempfile.TemporaryDirectory(prefix="cunest-") as name:
            yield Path(name)
    except OSError as error:
        raise CompileError(f"the compiler cannot be run: {error}") from error
