"""The types of values in a kernel: schema/'s, with what Python knows of a number."""

import collections
import dataclasses
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cunest.schema import unions
from cunest.schema.model import (
    Bag,
    Enum,
    FixedArray,
    Map,
    NdArray,
    Opaque,
    Pointer,
    Scalar,
    Span,
    String,
    Struct,
    Tuple,
    Type,
    Union,
    Vector,
)
from cunest.schema.names import cpp_name, type_name
from cunest.schema.walk import children, held_by, reachable
from cunest.translate.source import Refusal


@dataclass(frozen=True)
class Number(Scalar):
    """A plain `Scalar` of 64 bits is Python's own number, and a narrower one is NumPy's."""

    numpy: bool = False
    """It has 64 bits, and is NumPy's."""
    mixed: bool = False
    """In Python it may be of a lower kind: an int in a float, or a bool in an int."""
    small: bool = False
    """It is a constant that any type of its kind holds, and takes the type of what it meets."""


NONE = Opaque("cunest::python::None", 1, 1, "")
UNKNOWN = Opaque("cunest::python::Unknown", 1, 1, "")
"""The item of an empty container, until a use tells its type."""

BOOL, INT, FLOAT, COMPLEX = (Scalar(np.dtype(each)) for each in (bool, np.int64, float, complex))
STR, BYTES = String(), String(binary=True)

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_PLAIN = (BOOL, INT, FLOAT, COMPLEX)
_DTYPES = {each.dtype for each in _PLAIN}
_SPELLINGS = {NONE.name: "None", UNKNOWN.name: "?", "int64": "int", "float64": "float"}


def number(dtype: np.dtype[Any], numpy: bool = False, mixed: bool = False) -> Scalar:
    numpy = numpy and dtype in _DTYPES and dtype != np.bool_
    return Number(dtype, numpy, mixed) if numpy or mixed else Scalar(dtype)


def rank(type: Type) -> int:
    """0 for a bool, 1 for an integer, 2 for a float, 3 for a complex number, else -1."""
    return _RANKS.get(type.dtype.kind, -1) if isinstance(type, Scalar) else -1


def is_pythons(type: Scalar) -> bool:
    return type.dtype in _DTYPES and not (isinstance(type, Number) and type.numpy)


def is_mixed(type: Type) -> bool:
    return isinstance(type, Number) and type.mixed


def is_small(type: Type) -> bool:
    return isinstance(type, Number) and type.small


def real_part(complex_: Scalar) -> Scalar:
    return number(complex_.dtype.type().real.dtype, not is_pythons(complex_))


def promoted(a: Scalar, b: Scalar) -> Scalar:
    """The type of `a + b`, as NumPy 2 has it."""
    mixed = all(is_mixed(each) or rank(each) < max(rank(a), rank(b)) for each in (a, b))
    if is_pythons(a) and is_pythons(b):
        dtype = _PLAIN[max(1, rank(a), rank(b))].dtype
        return number(dtype, mixed=mixed and dtype.kind != "i")
    given = (each.dtype.type().item() if is_pythons(each) else each.dtype for each in (a, b))
    dtype = np.result_type(*given)
    return number(dtype, True, mixed and dtype.kind == "f")


def shown(type: Type) -> str:
    if isinstance(type, Span):
        return f"{type.ndim}-D array"
    name = re.sub(r"[\w:]+", lambda word: _SPELLINGS.get(word[0], word[0]), type_name(type))
    return name.replace("list", "deque", 1) if is_deque(type) else name


@functools.lru_cache(maxsize=4096)
def spelled(type: Type) -> str:
    """In C++, as the type of a variable."""
    if isinstance(type, FixedArray):
        return f"py::Array<{_spelled(type.item)}, {type.length}>"
    return _spelled(type)


def _spelled(type: Type) -> str:
    return cpp_name(type, scope="::").replace("::cunest::python::", "py::")


def as_item(type: Type) -> Type:
    """A container holds a copy of an array argument, and not its span."""
    return Vector(type.item, as_array=True) if isinstance(type, Span) else type


def is_deque(type: Type) -> bool:
    return isinstance(type, Vector) and type.as_class is collections.deque


def is_counter(type: Type) -> bool:
    return isinstance(type, Map) and type.as_class is collections.Counter


def is_array(type: Type) -> bool:
    return isinstance(type, Span | NdArray) or (isinstance(type, Vector) and type.as_array)


def is_tuple(type: Type) -> bool:
    return isinstance(type, Tuple | FixedArray) or (
        isinstance(type, Vector) and type.as_class is tuple
    )


def is_optional(type: Type) -> bool:
    return isinstance(type, Union) and type.nullable and len(type.members) == 1


def is_frozen(struct: Struct) -> bool:
    options = getattr(struct.cls, "__dataclass_params__", None)
    return issubclass(struct.cls, tuple) or bool(options and options.frozen)


@functools.lru_cache(maxsize=4096)
def is_mutable(type: Type) -> bool:
    """Whether Python could tell a copy of it from the original, by changing one."""
    return any(
        not is_frozen(each)
        if isinstance(each, Struct)
        else isinstance(each, Vector | Bag | Map | NdArray | Span)
        and getattr(each, "as_class", None) not in (tuple, frozenset)
        for each in held_by(type)
    )


@functools.lru_cache(maxsize=4096)
def is_object(type: Type) -> bool:
    """Whether it is more than bytes that can be copied freely."""
    return is_mutable(type) or any(isinstance(t, String | Vector | Map) for t in held_by(type))


def has_unknown(type: Type) -> bool:
    return UNKNOWN in reachable(type)


def items_of(type: Type) -> tuple[Type, ...] | None:
    """Those of a tuple of fixed length."""
    if isinstance(type, FixedArray):
        return (type.item,) * type.length
    return type.items if isinstance(type, Tuple) else None


def tuple_of(items: Iterable[Type]) -> Type:
    first, *others = items = list(items)
    if all(family(each) == family(first) and spelled(each) == spelled(first) for each in others):
        return FixedArray(functools.reduce(join, items), len(items))
    if len(items) > unions.MOST_ITEMS:
        raise Refusal(
            f"a tuple of several types has at most {unions.MOST_ITEMS} items; use a NamedTuple"
        )
    return Tuple(tuple(items))


def family(type: Type) -> object:
    """Two types of one family join to one of that family. Others join to a union."""
    match type:
        case Scalar() if rank(type) >= 0:
            return "number"
        case Pointer(target, "one"):
            return target
        case Tuple() | FixedArray() | Vector() if is_tuple(type):
            return tuple
        case Vector():
            return type.__class__, type.as_array, type.as_class
        case Map():
            return type.as_class
        case Bag():
            return type.__class__
    return type


def alternatives(type: Type) -> tuple[tuple[Type, ...], bool]:
    """What a value may be, and whether it may be None."""
    if isinstance(type, Union):
        return type.members, type.nullable
    if isinstance(type, Pointer):
        return (Pointer(type.target, type.extent, False),), type.nullable
    return ((), True) if type == NONE else ((type,), False)


def join(a: Type, b: Type) -> Type:
    """The type that holds the values of both."""
    if b in (a, UNKNOWN):
        return a
    if a == UNKNOWN:
        return b
    (first, a_is_nullable), (second, b_is_nullable) = alternatives(a), alternatives(b)
    members, nullable = list(first), a_is_nullable or b_is_nullable
    for each in second:
        alike = [at for at, member in enumerate(members) if family(member) == family(each)]
        at = next(
            (at for at in alike if spelled(members[at]) == spelled(each)),
            alike[0] if alike else None,
        )
        if at is None or (isinstance(b, Union) and at >= len(first)):
            members.append(each)
        else:
            members[at] = _join_alike(members[at], each)
    if len(members) > 1:
        return Union(
            tuple(Pointer(m.target) if isinstance(m, Pointer) else m for m in members), nullable
        )
    if isinstance(only := members[0], Pointer):
        return Pointer(only.target, only.extent, nullable)
    return Union((only,), True) if nullable else only


def _join_alike(a: Any, b: Any) -> Type:
    if a == b or isinstance(a, Pointer):
        return a  # type: ignore[no-any-return]
    if isinstance(a, Scalar):
        return _join_numbers(a, b)
    if isinstance(a, Map):
        return Map(join(a.key, b.key), a.value and join(a.value, b.value), a.as_class)
    if is_tuple(a):
        first, second = items_of(a), items_of(b)
        if first and second and len(first) == len(second):
            return tuple_of(map(join, first, second))
        return Vector(functools.reduce(join, (*children(a), *children(b))), as_class=tuple)
    return b if isinstance(b, Pointer) else with_item(a, join(a.item, b.item))


def _join_numbers(a: Scalar, b: Scalar) -> Scalar:
    mixed = is_mixed(a) or is_mixed(b) or rank(a) != rank(b)
    if is_small(a) and is_small(b):
        return Number(max(a, b, key=rank).dtype, False, mixed, True)
    small = [each for each in (a, b) if is_small(each) or rank(each) == 0]
    other = b if a in small else a
    if small and rank(small[0]) <= rank(other):
        return number(other.dtype, not is_pythons(other), mixed)
    if rank(a) == rank(b) == 1 and {a.dtype, b.dtype} == {INT.dtype, np.dtype(np.uint64)}:
        return number(np.dtype(np.uint64), True, mixed)
    if any(is_pythons(each) and rank(each) >= max(rank(a), rank(b)) for each in (a, b)):
        is_wide = any(each.dtype in _DTYPES and not is_pythons(each) for each in (a, b))
        return number(_PLAIN[max(rank(a), rank(b))].dtype, is_wide, mixed)
    return number(promoted(a, b).dtype, True, mixed)


def with_item(container: Any, item: Type) -> Type:
    changed: Type = dataclasses.replace(container, item=item)
    return changed


def settled(type: Type) -> Type:
    """As a variable's type, where the value is no constant."""
    return number(type.dtype, mixed=type.mixed) if isinstance(type, Number) and type.small else type


def converts(source: Type, target: Type) -> bool:
    """Whether `py::to` gives an equal value, but for rounding and wrapping."""
    if source in (target, UNKNOWN):
        return True
    (given, may_be_none), (members, takes_none) = alternatives(source), alternatives(target)
    if may_be_none and not takes_none and isinstance(source, Union | Opaque):
        return False
    if isinstance(source, Union) or isinstance(target, Union) or source == NONE:
        is_clear = sum(isinstance(each, String) for each in members) < 2
        return is_clear and all(any(converts(each, member) for member in members) for each in given)
    match source, target:
        case Scalar(), Scalar():
            return 0 <= rank(source) <= rank(target) or source.dtype == target.dtype
        case Pointer(), Pointer():
            return source.target == target.target
        case Map(), Map():
            pairs = zip(children(source), children(target), strict=False)
            return (source.value is None) == (target.value is None) and all(
                converts(*p) for p in pairs
            )
        case ((Tuple() | FixedArray()), (Tuple() | FixedArray())):
            first, second = items_of(source) or (), items_of(target) or ()
            return len(first) == len(second) and all(map(converts, first, second))
        case ((Tuple() | FixedArray() | Vector() | Bag() | Span(ndim=1)), (Vector() | Bag())):
            return all(converts(each, target.item) for each in children(source))
        case Enum(), Enum():
            return source.cls is target.cls
    return False
