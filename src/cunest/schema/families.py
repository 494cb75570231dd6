"""Sorts the classes of the values at one depth into those that one type can hold."""

import array
import enum
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import numpy as np

from cunest.errors import SchemaError
from cunest.schema import records
from cunest.schema.annotations import type_of
from cunest.schema.model import Struct
from cunest.schema.rounding import Describe

NUMBERS = (int, float, complex, np.number, np.bool_)
LISTS = (list, tuple, range)
ARRAYS = (np.ndarray, array.array, memoryview)

# In order, since NumPy's durations are integers too.
_FAMILIES: list[tuple[Any, str]] = [
    (np.timedelta64, "duration"),
    (np.datetime64, "date"),
    (NUMBERS, "number"),
    (str, "str"),
    ((bytes, bytearray), "bytes"),
    ((*LISTS, *ARRAYS), "sequence"),
    (Mapping, "dict"),
    (Set, "set"),
    (np.void, "void"),
]


def families_of(
    kinds: Iterable[type], level: Callable[[], Iterable[Any]], describe: Describe
) -> list[list[type]]:
    """In the order of `kinds`. A class that the first family's type might take joins that one."""
    families: dict[object, list[type]] = {}
    for kind in kinds:
        family = family_of(kind)
        if isinstance(family, type) and describe(next(v for v in level() if type(v) is kind)):
            family = None
        if kind is np.ndarray and not any(each.ndim for each in level() if type(each) is kind):
            family = "number"
        if families and family not in families:
            first, (first_class, *_) = next(iter(families.items()))
            if None in (first, family) or _converts(first, first_class, kind, level):
                family = first
        families.setdefault(family, []).append(kind)
    return list(families.values())


def family_of(kind: type) -> object:
    """An enum or a record class is a family of its own."""
    if issubclass(kind, enum.Enum) or _is_record(kind):
        return kind
    return next((name for bases, name in _FAMILIES if issubclass(kind, bases)), None)


def _is_record(kind: type) -> bool:
    """A named tuple whose fields have no layout is a plain tuple."""
    if not records.adapter_of(kind):
        return False
    try:
        return not issubclass(kind, tuple) or bool(type_of(kind))
    except SchemaError:
        return False


def _converts(
    family: object, first_class: type, kind: type, level: Callable[[], Iterable[Any]]
) -> bool:
    """Whether the type that is read from `first_class` takes the values of `kind` too."""
    if not isinstance(family, type):
        if family == "sequence" and issubclass(kind, bytes | bytearray):
            rows = (row for row in level() if isinstance(row, (*LISTS, np.ndarray)))
            first = (
                next((row[0] for row in rows if len(row)), None)
                if first_class is not np.ndarray
                else next(rows)
            )
            return isinstance(first, np.ndarray | np.generic) and first.dtype.char in "bB"
        if family == "bytes" and kind is memoryview:
            return True
        return any(name == family and issubclass(kind, bases) for bases, name in _FAMILIES)
    if kind.__name__ == first_class.__name__:
        return True
    if issubclass(first_class, enum.Enum):
        is_numbered = all(isinstance(member.value, int) for member in first_class)
        return is_numbered and family_of(kind) == "number"
    if issubclass(kind, first_class):
        return len(records.declared_in(kind)) == len(records.declared_in(first_class))
    if kind is not tuple or bool(getattr(first_class, "__parameters__", None)):
        return False
    return isinstance(struct := type_of(first_class), Struct) and (
        struct.reflected or issubclass(first_class, tuple)
    )
