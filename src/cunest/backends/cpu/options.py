"""nvcc's options, as far as they mean anything on the CPU."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from cunest.errors import CompileError

_SHORT_NAMES = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "--pre-include": "-include",
    "--std": "-std",
}
_WITH_VALUE = re.compile(r"(-std|-include|-D|-U|-I|--[a-z-]+)=?(.*)", re.DOTALL)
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
    """Options for code generation on a GPU are left out."""
    options, rest = Options(), iter(given)
    for option in rest:
        match = _WITH_VALUE.fullmatch(option)
        name = match and _SHORT_NAMES.get(match[1], match[1])
        if match is None or name not in _SHORT_NAMES.values():
            continue
        value = match[2] or next(rest, "")
        if name == "-I":
            options.include_dirs.append(value)
        elif name == "-std":
            # cunest's own headers need C++17.
            options.standard = "c++17" if value in ("c++03", "c++11", "c++14") else value
        elif name == "-include":
            options.directives += f'#include "{value}"\n'
        elif (macro := _MACRO.fullmatch(value)) is None:
            raise CompileError(f"option {option!r} does not name a macro")
        elif value.startswith(("_", "CUNEST_")):
            options.reserved_macros.append(f"{name}{value}")
        elif name == "-U":
            options.directives += f"#undef {value}\n"
        else:
            options.directives += f"#define {macro[1]} {1 if macro[2] is None else macro[2]}\n"
    if "NDEBUG" in options.directives:
        options.directives += "#include <assert.h>\n"
    return options
