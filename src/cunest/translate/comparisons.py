"""Truth, equality and order of values."""

import enum

import numpy as np

from cunest.schema.enums import is_literal
from cunest.schema.model import Bag, Enum, Map, Pointer, Scalar, String, Struct, Type, Union, Vector
from cunest.schema.walk import children, pointee, reachable
from cunest.translate import kinds
from cunest.translate.conversions import cast
from cunest.translate.kinds import BOOL, UNKNOWN, rank, shown
from cunest.translate.source import Refusal
from cunest.translate.tree import Compute, Const, Expr

_GENERAL = {
    "==": "py::equal({0}, {1})",
    "!=": "!py::equal({0}, {1})",
    "<": "py::less({0}, {1})",
    "<=": "py::at_most({0}, {1})",
    ">": "py::less({1}, {0})",
    ">=": "py::at_most({1}, {0})",
}


def negated(test: Expr) -> Expr:
    return Const(BOOL, not test.value) if isinstance(test, Const) else Compute(BOOL, "!{0}", [test])


def both(first: Expr, second: Expr, word: str = "&&") -> Expr:
    if isinstance(first, Const):
        return second if first.value == (word == "&&") else first
    if isinstance(second, Const) and second.value == (word == "&&"):
        return first
    return Compute(BOOL, f"({{0}} {word} {{1}})", [first, second])


def own_method(cls: type, name: str) -> object:
    """One that the user wrote, and not the class's library."""
    method = getattr(cls, name, None)
    code = getattr(getattr(method, "__wrapped__", method), "__code__", None)
    module = getattr(method, "__module__", None) or ""
    is_made = code is None or code.co_filename.startswith(("<string", "<attrs"))
    return (
        None
        if is_made or module.partition(".")[0] in ("pydantic", "enum", "collections")
        else method
    )


def compares_identity(struct: Struct) -> bool:
    return getattr(struct.cls, "__eq__") is object.__eq__  # noqa: B009


def compared(symbol: str, a: Expr, b: Expr) -> Expr:
    first, second = a.type, b.type
    if (
        isinstance(first, Scalar)
        and isinstance(second, Scalar)
        and min(rank(first), rank(second)) >= 0
    ):
        if max(rank(first), rank(second)) == 3 and symbol not in ("==", "!="):
            raise Refusal("complex numbers have no order; compare their abs()")
        is_whole = max(rank(first), rank(second)) < 2
        if is_whole:
            is_exact = np.dtype(np.uint64) not in (first.dtype, second.dtype)
        else:
            is_exact = not (_is_rounded(a, second) or _is_rounded(b, first))
        if is_exact:
            common = kinds.promoted(first, second)
            if is_whole:
                common = first if first.dtype == second.dtype else kinds.INT
            return Compute(BOOL, f"({{0}} {symbol} {{1}})", [cast(a, common), cast(b, common)])
    need_comparable(first, second, symbol not in ("==", "!="))
    return Compute(BOOL, _GENERAL[symbol], [a, b])


def _is_rounded(value: Expr, other: Scalar) -> bool:
    """Whether it is an int that Python compares exactly with that float, and C++ would not."""
    type = value.type
    is_int = isinstance(type, Scalar) and rank(type) == 1 and kinds.is_pythons(type)
    is_short = isinstance(value, Const) and abs(value.value) <= 2**53
    return is_int and not is_short and rank(other) == 2 and kinds.is_pythons(other)


def need_comparable(first: Type, second: Type, ordered: bool = False) -> None:
    """Refuse unless `py::compare` gives Python's answer."""
    seen, waiting = set(), [(first, second)]
    while waiting:
        a, b = pair = waiting.pop()
        if pair in seen or UNKNOWN in pair:
            continue
        seen.add(pair)
        (these, a_is_nullable), (those, b_is_nullable) = map(kinds.alternatives, pair)
        if ordered and (a_is_nullable or b_is_nullable):
            raise Refusal(
                f"None has no order, and this compares {shown(a)} with {shown(b)}; give a key"
            )
        for x in these:
            for y in those:
                is_only = len(these) == len(those) == 1
                waiting += _parts_to_compare(x, y, ordered, is_only)


def _parts_to_compare(a: Type, b: Type, ordered: bool, is_only: bool) -> list[tuple[Type, Type]]:
    if kinds.is_array(a) or kinds.is_array(b):
        raise Refusal("comparing arrays gives an array; compare their items in a loop")
    if kinds.is_counter(a) and kinds.is_counter(b):
        raise Refusal("a kernel compares two Counters only on their own, with == or !=")
    by_pointer = isinstance(a, Pointer) and isinstance(b, Pointer)
    a, b = pointee(a), pointee(b)
    lists = all(isinstance(t, Bag) or kinds.family(t) == kinds.family(_LIST) for t in (a, b))
    maps = isinstance(a, Map) and isinstance(b, Map) and (a.value is None) == (b.value is None)
    if kinds.family(a) != kinds.family(b) and not (lists or maps):
        is_close = any(isinstance(t, Enum) and (is_literal(t) or not _is_plain(t)) for t in (a, b))
        is_close |= all(isinstance(t, String) for t in (a, b)) or all(map(children, (a, b)))
        are_classes = all(isinstance(t, Struct) and not issubclass(t.cls, tuple) for t in (a, b))
        if ordered or is_only or (is_close and not are_classes):
            raise Refusal(
                f"a kernel cannot compare {shown(a)} with {shown(b)}; convert one of them"
            )
        return []
    if isinstance(a, Struct):
        return _fields_to_compare(a, ordered, by_pointer)
    if (
        isinstance(a, Scalar)
        and isinstance(b, Scalar)
        and (3 in (rank(a), rank(b)) or "e" in a.dtype.char + b.dtype.char)
    ):
        raise Refusal(f"a kernel compares {shown(a)} only on its own; compare the items in a loop")
    if ordered and (
        (isinstance(a, Enum) and not issubclass(a.cls, int)) or (isinstance(a, Map) and a.value)
    ):
        raise Refusal(f"{shown(a)} has no order; give a key, or compare a part of it")
    these, those = kinds.items_of(a), kinds.items_of(b)
    if (these and those) or maps:
        return list(zip(these or children(a), those or children(b), strict=False))
    if kinds.is_tuple(a) and bool(these) != bool(those):
        raise Refusal("a kernel cannot compare a tuple of fixed length with one of any; use lists")
    return [(x, y) for x in children(a) for y in children(b)]


_LIST = Vector(UNKNOWN)


def _is_plain(type: Enum) -> bool:
    """Whether its members equal nothing but themselves."""
    return all(issubclass(base, enum.Enum) or base is object for base in type.cls.__mro__)


def _fields_to_compare(struct: Struct, ordered: bool, by_pointer: bool) -> list[tuple[Type, Type]]:
    cls = struct.cls
    fields = getattr(cls, "__dataclass_fields__", {}).values()
    if own_method(cls, "__eq__") or own_method(cls, "__lt__") or not all(f.compare for f in fields):
        raise Refusal(
            f"{struct.name} has its own way to compare, which a kernel uses only for two such "
            "objects alone; compare their fields, or give a key"
        )
    if ordered and not any("__lt__" in vars(base) for base in cls.__mro__[:-1]):
        raise Refusal(f"{struct.name} has no order; give a key, or use @dataclass(order=True)")
    if not compares_identity(struct):
        return [(field.type, field.type) for field in struct.fields]
    if not by_pointer:
        raise Refusal(
            f"{struct.name} compares by identity, which only pointers keep; use "
            f"cn.Ref[{struct.name}]"
        )
    return []


def plain_truth(value: Expr) -> Expr:
    """For a value whose class has no way of its own to tell."""
    if value.type == BOOL:
        return value
    if isinstance(value, Const) and not isinstance(value.type, Enum):
        return Const(BOOL, bool(value.value))
    for each in kinds.alternatives(value.type)[0]:
        if kinds.is_array(each):
            raise Refusal("an array has no truth; test len(array), or `is None`")
        cls = getattr(pointee(each), "cls", object)
        if (
            own_method(cls, "__bool__")
            or own_method(cls, "__len__")
            or (isinstance(each, Enum) and (not _is_plain(each) or issubclass(cls, enum.Flag)))
        ):
            raise Refusal(f"test {shown(value.type)} with `is None` first, and then for its truth")
    if rank(value.type) == 3:
        return Compute(BOOL, "({0} != {1})", [value, Const(value.type, 0)])
    return Compute(BOOL, "py::truth({0})", [value])


def is_shown_exactly(type: Type) -> bool:
    """Whether `py::shown` gives what `str` does."""
    parts = list(reachable(type))
    inner = (
        parts[1:]
        if not isinstance(type, Union)
        else list(reachable(*(c for m in type.members for c in children(m))))
    )
    return all(_is_shown(each, each in inner) for each in parts)


def _is_shown(type: Type, is_inside: bool) -> bool:
    if isinstance(type, Scalar):
        return (
            0 <= rank(type) < 3
            and not kinds.is_mixed(type)
            and (kinds.is_pythons(type) or not is_inside or rank(type) < 2)
        )
    if isinstance(type, String):
        return not (is_inside or type.binary)
    return (
        type in (kinds.NONE, UNKNOWN)
        or isinstance(type, Union)
        or bool(kinds.items_of(type))
        or kinds.family(type) == kinds.family(_LIST)
    )
