"""Which names can cross between Python and C++."""

import keyword

from cunest.errors import SchemaError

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
