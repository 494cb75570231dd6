"""Explains the compiler's errors that come from `types=`, or from leaving it out."""

from __future__ import annotations

import enum
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cunest.errors import CompileError, SchemaError
from cunest.schema.records import adapter_of
from cunest.schema.render import name_on_line

_FIRST_ERROR = re.compile(r"^(.+?):(\d+): (?:\w+ )?error\b(?: #[\w-]+)?: (.*)", re.MULTILINE)
# As g++ says it, and as NVIDIA's compilers do.
_UNKNOWN_NAME = re.compile(
    r"'(?:::)?(\w+)' (?:was not declared|has not been declared|does not name a type)"
    r'|identifier "(\w+)" is undefined'
    r"|followed by \"::\" must be a class or namespace name\n(.*)"
)


@contextmanager
def explained(preamble: str, generated: Collection[str]) -> Iterator[None]:
    """Around a build of sources that follow `preamble`, which defines the types `generated`."""
    try:
        yield
    except CompileError as error:
        first = _FIRST_ERROR.search(str(error))
        if first and first[1] == "<generated>" and (path := name_on_line(preamble, int(first[2]))):
            raise SchemaError(
                f"{path}: the name {path.rpartition('.')[2]!r} is taken in C++, by a macro or a "
                f"declaration in a header; rename it (the compiler says: {first[3]})"
            ) from None
        if names := _python_classes(_unknown_names(str(error)), generated):
            listed = ", ".join(names)
            raise CompileError(
                f"{error}\n\nA kernel sees a Python class only if types= reaches it. "
                f"If the source means Python's {listed}, pass types=[{listed}]."
            ) from None
        raise


def _unknown_names(messages: str) -> Iterator[str]:
    for by_gcc, by_nvidia, line in _UNKNOWN_NAME.findall(messages):
        yield from re.findall(r"(\w+)\s*::", line) if line else [by_gcc or by_nvidia]


def _python_classes(names: Iterator[str], generated: Collection[str]) -> list[str]:
    """Those of `names` that a dataclass or an enum has, outside cunest and the standard library."""
    wanted = [name for name in dict.fromkeys(names) if name not in generated]
    # Classes from `make_dataclass` claim to come from `types`.
    others = {"cunest", *sys.stdlib_module_names} - {"types"}
    found, classes = set(), [object] if wanted else []
    seen = set(map(id, classes))
    for cls in classes:
        new = [each for each in type.__subclasses__(cls) if id(each) not in seen]
        seen.update(map(id, new))
        classes += new
        if cls.__name__ in wanted and str(cls.__module__).partition(".")[0] not in others:
            found |= {cls.__name__} if _has_layout(cls) else set()
    return [name for name in wanted if name in found]


def _has_layout(cls: type) -> bool:
    return adapter_of(cls) is not None or issubclass(cls, enum.Enum)
