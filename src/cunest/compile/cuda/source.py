"""What NVRTC and nvcc have in common: the text that they are given, and what they give back."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from cunest.compile.includes import forced_headers
from cunest.compile.messages import with_cause
from cunest.compile.recipe import INCLUDE_DIR, Recipe, Unit
from cunest.errors import CompileError

# Without relocatable code, an `extern` variable that nothing defines would quietly become zero.
_UNDEFINED_VARIABLE = 20044

# Macros and forced headers go into the text, and cunest's headers need C++17.
_LEFT_OUT = r"-D|-include=|--?std=c\+\+(03|11|14)"


@dataclass(frozen=True)
class Job:
    """The compilation of one unit of a recipe."""

    recipe: Recipe
    index: int
    arch: str
    debug: bool
    instances: tuple[str, ...]
    linked: bool
    own_headers: Path = INCLUDE_DIR

    @property
    def unit(self) -> Unit:
        return self.recipe.units[self.index]

    def text(self, first_header: str) -> str:
        """The whole source. Macros are defined in it, so that no shell ever sees their values."""
        macros = ["CUNEST_FIRST_UNIT"] * (self.index == 0)
        macros += ["CUNEST_CHECKED"] * self.recipe.checked + ["CUNEST_NEVER_RUN"] * self.debug
        macros += [option[2:] for option in self.recipe.options if option.startswith("-D")]
        # A macro such as `N` would break cunest's headers, so only those meant for them come first.
        early = [macro for macro in macros if macro.startswith(("_", "CUNEST_", "NDEBUG"))]
        return "\n".join(
            [
                *map(_definition, early),
                f"#include <{first_header}>",
                "#include <cunest/cunest.cuh>",
                *(_definition(macro) for macro in macros if macro not in early),
                '#line 1 "<options>"',
                forced_headers(self.recipe),
                '#line 1 "<generated>"',
                self.recipe.preamble,
                f'#line 1 "{self.unit.name}"',
                self.unit.text,
                "",
            ]
        )

    def options(self) -> list[str]:
        """The options that both compilers spell alike."""
        chosen = [option for option in self.recipe.options if not re.match(_LEFT_OUT, option)]
        defaults = {"-std": "c++17", "-arch": self.arch}
        given = {"-" + option.lstrip("-").partition("=")[0] for option in chosen}
        if "-gpu-architecture" in given:
            given.add("-arch")
        options = [f"{name}={value}" for name, value in defaults.items() if name not in given]
        # Relocatable code makes every call a real one, so only a link is worth it. Debug objects
        # need it to keep functions that no kernel calls.
        if self.debug or self.linked:
            options.append("-rdc=true")
        else:
            options.append(f"--diag-error={_UNDEFINED_VARIABLE}")
        if not given & {"-G", "-device-debug"}:
            options.append("-G" if self.debug else "-lineinfo")
        return [*options, *chosen]


@dataclass(frozen=True)
class Cubin:
    image: bytes
    instances: dict[str, str] = field(default_factory=dict)
    read: tuple[Path, ...] | None = None
    """The headers that the compiler read. NVRTC does not tell."""


def _definition(macro: str) -> str:
    name, equals, value = macro.partition("=")
    return f"#define {name} {value if equals else 1}"


def needs_link(error: CompileError) -> bool:
    """Whether a single unit failed for declaring an `extern` variable, as a shared header may."""
    return "is treated as a static definition" in str(error)


def compile_error(log: str) -> CompileError:
    """The errors of a compiler's log, with places written as `file:line`."""
    notes = re.split(r"\n[ \t]*\n", log.strip())
    errors = [note for note in notes if not re.match(r".*\): warning #|Remark:", note)]
    text = re.sub(r"^(.+?)\((\d+)\): ", r"\1:\2: ", "\n\n".join(errors or notes), flags=re.M)
    text = re.sub(r"\s*\d+ .*errors? detected in the compilation of .*", "", text)
    return CompileError(with_cause(text))
