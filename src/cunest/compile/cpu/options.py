"""nvcc's options, as far as they mean anything on the CPU."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from cunest.errors import CompileError

_MEANINGFUL = re.compile(r"(--?std=|-include=|-D|-U|-I)(.*)", re.DOTALL)
_MACRO = re.compile(r"([A-Za-z_]\w*(?:\([\w, .]*\))?)(?:=([^\n]*))?")


@dataclass
class Options:
    standard: str = "c++17"
    include_dirs: list[str] = field(default_factory=list)
    reserved_macros: list[str] = field(default_factory=list)
    """Flags for macros that configure cunest's headers or the system's."""
    directives: str = ""
    """The other macros come after those headers, where a name such as `T` can do no harm."""


def read_options(given: Sequence[str]) -> Options:
    """Each is one word, as in `Recipe`. Those for code generation on a GPU are left out."""
    options = Options()
    for match in filter(None, map(_MEANINGFUL.fullmatch, given)):
        name, value = match.groups()
        if name == "-I":
            options.include_dirs.append(value)
        elif name.endswith("-std="):
            # cunest's own headers need C++17.
            options.standard = "c++17" if value in ("c++03", "c++11", "c++14") else value
        elif name == "-include=":
            options.directives += f'#include "{value}"\n'
        elif (macro := _MACRO.fullmatch(value)) is None:
            raise CompileError(f"option {match[0]!r} does not name a macro")
        elif value.startswith(("_", "CUNEST_")):
            options.reserved_macros.append(f"{name}{value}")
        elif name == "-U":
            options.directives += f"#undef {value}\n"
        else:
            options.directives += f"#define {macro[1]} {1 if macro[2] is None else macro[2]}\n"
    if "NDEBUG" in options.directives:
        options.directives += "#include <assert.h>\n"
    return options
