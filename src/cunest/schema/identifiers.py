"""Which names can cross between Python and C++."""

import keyword
import re
import unicodedata
from collections.abc import Iterable

from cunest.errors import SchemaError

MADE_MODULE = "cunest.structs"
"""Where the classes that cunest makes claim to come from."""

PADDING = "cunest_padding_"
"""Starts the name of a generated member that only fills a gap."""

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t while
    xor xor_eq
"""
KEYWORDS = frozenset(_KEYWORDS.split())

MACROS = frozenset({"EOF", "INFINITY", "NAN", "NULL", "errno"})

# Beside the attributes of `type`, these are what Python and cunest look for in a dataclass.
_SPECIAL = re.compile(r"__(annotations|cunest_.*|dataclass_.*|debug|post_init|slots|weakref)__")


def check_identifier(name: str, where: str) -> None:
    """Raise `SchemaError` unless `name` can stand in generated C++ as it is."""
    if name in KEYWORDS:
        problem = "is a C++ keyword"
    elif name in MACROS:
        problem = "is a macro of the C library"
    elif not name.isidentifier():
        problem = "is not an identifier"
    elif not name.isascii():
        problem = "is not ASCII, as names in device code must be"
    else:
        return
    raise SchemaError(f"{where}: the name {name!r} {problem}; rename it")


def python_name(name: str) -> str:
    """The attribute for a C++ member or enumerator: `from` becomes `from_`, and `a$b` `a_b`."""
    name = name.replace("$", "_")
    return f"{name}_" if keyword.iskeyword(name) else name


def field_names(columns: Iterable[str]) -> list[str]:
    """Distinct names that both languages take. A column that already has one keeps it."""
    columns = list(columns)
    names = list(map(field_name, columns))
    taken = {name for name, column in zip(names, columns, strict=True) if name == column}
    kept: set[str] = set()
    for at, (stem, column) in enumerate(zip(list(names), columns, strict=True)):
        if stem == column and stem not in kept:
            kept.add(stem)
            continue
        number = 1
        while names[at] in taken:
            number += 1
            names[at] = f"{stem}_{number}"
        taken.add(names[at])
    return names


def field_name(column: str) -> str:
    """`a b` becomes `a_b`, `class` `class_`, `2nd` `_2nd` and `été` `ete`."""
    name = column
    if not (name.isascii() and name.isidentifier()):
        letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
        name = re.sub(r"\W+", "_", "".join(letters).removeprefix("\ufeff"), flags=re.ASCII)
        name = name if name.isidentifier() else f"_{name}"
    if name.startswith("__") and (hasattr(type, name) or _SPECIAL.fullmatch(name)):
        return f"{name.strip('_')}_" if name.strip("_")[:1].isalpha() else f"_{name.strip('_')}"
    reserved = name in KEYWORDS or name in MACROS or keyword.iskeyword(name) or name == "mro"
    return f"{name}_" if reserved else name
