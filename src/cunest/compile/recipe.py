"""What the rest of cunest needs of a compiler, and of the code that it makes."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, TypeAlias

# An editable install keeps what CMake installs in a second folder of the package.
_FOLDERS = map(Path, sys.modules["cunest"].__path__)
_INSTALLED = next(folder for folder in _FOLDERS if (folder / "lib").is_dir())
INCLUDE_DIR, LIBRARY_DIR = _INSTALLED / "include", _INSTALLED / "lib"

Dim3: TypeAlias = tuple[int, int, int]

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)


@dataclass(frozen=True)
class Unit:
    """One source. Messages call it `name`; quoted includes are looked for in `folder` first."""

    name: str
    text: str
    folder: Path | None = None


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a build.

    Each unit is compiled as `#include <cunest/cunest.cuh>`, then `preamble`, then its own text with
    its own line numbers. `CUNEST_FIRST_UNIT` is defined in the first alone, `CUNEST_CHECKED` in all
    when `checked`, `CUNEST_CPU` on the CPU, and `CUNEST_NEVER_RUN` for the debug objects.
    """

    units: tuple[Unit, ...]
    preamble: str = ""
    options: tuple[str, ...] = ()
    """Each is one word, such as `-DN=3`, `-std=c++20` or `-include=config.h`."""
    include_dirs: tuple[Path, ...] = ()
    compiler: Literal["auto", "nvrtc", "nvcc"] = "auto"
    checked: bool = False
    instances: tuple[str, ...] = ()
    """Template kernels to instantiate, such as `ns::scale<float>`."""


@dataclass(frozen=True)
class Binary:
    """A linked cubin or shared object."""

    image: bytes
    kernels: tuple[str, ...]
    """The symbol of each kernel."""
    instances: Mapping[str, str] = field(default_factory=dict)
    """The symbol of each of the recipe's instances."""
    headers: tuple[Path, ...] = ()
    """The files that the build read, and the places where a new file would change it."""
    compiler: Literal["nvcc"] | None = None
    """Set if "auto" had to use this one for all units, as their debug objects then must too."""
    cacheable: bool = True
    """False if the build may have read files that `headers` lacks."""


class Compiler(Protocol):
    """Both methods raise `CompileError`, at the user's own file and line."""

    def identity(self) -> str:
        """Text that changes when the same recipe could give other code. Runs no compiler."""

    def build(self, recipe: Recipe) -> Binary: ...

    def debug_objects(self, recipe: Recipe) -> list[bytes]:
        """For each unit, an ELF file whose DWARF describes its kernels, variables and types."""
