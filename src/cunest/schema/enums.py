"""Enums and `Literal`s as `enum class`, and the Python classes of those that have none."""

import enum
import hashlib
import threading
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from cunest.errors import SchemaError
from cunest.schema.identifiers import MADE_MODULE, field_names, python_name
from cunest.schema.model import Enum, Scalar

_LONGEST_NAME = 48

_classes: WeakValueDictionary[object, type[Any]] = WeakValueDictionary()
_lock = threading.Lock()


class EnumClass(enum.EnumType):
    """Made classes cannot be imported by name. This metaclass lets pickle tell them apart."""


class _Enum(enum.IntEnum, metaclass=EnumClass):
    pass


def make_enum(name: str, members: Mapping[str, int]) -> type[enum.Enum]:
    """Equal definitions get the same class."""
    key = (name, *members.items())
    with _lock:
        named = {_member_name(member): value for member, value in members.items()}
        base: Any = _Enum
        cls: type[enum.Enum] = _classes.get(key) or base(name, named, module=MADE_MODULE)
        _classes[key] = cls
    return cls


def enum_of(cls: type[enum.Enum]) -> Enum:
    """Members keep their values if all are integers, and are numbered from 0 otherwise."""
    values = [member.value for member in cls.__members__.values()]
    if all(isinstance(value, int) for value in values):
        return Enum(cls.__name__, cls, _base_for(values, cls.__name__))
    labels = tuple(enumerate(cls))
    return Enum(cls.__name__, cls, _base_for([len(labels)], cls.__name__), labels)


def literal_of(values: Sequence[Any]) -> Enum:
    """It is named after its values, so that it is one C++ type wherever it is written."""
    if others := [value for value in values if type(value) not in (str, int, bool)]:
        raise SchemaError(
            f"a Literal may hold strings, integers and bools, not {others[0]!r}; use an Enum"
        )
    names = [_member_name(name) for name in field_names(map(str, values))]
    name = "_".join(["Literal", *(each.lstrip("_") for each in names)])
    if len(name) > _LONGEST_NAME or names != list(values):
        name = (
            f"{name[:_LONGEST_NAME]}_{hashlib.sha256(repr(list(values)).encode()).hexdigest()[:6]}"
        )
    numbers = values if all(type(value) is int for value in values) else range(len(values))
    cls = make_enum(name, dict(zip(names, numbers, strict=True)))
    return Enum(
        name, cls, _base_for(numbers, "the Literal"), tuple(zip(numbers, values, strict=True))
    )


def is_literal(type: Enum) -> bool:
    return bool(type.labels) and isinstance(type.cls, EnumClass)


def numbers_by_name(type: Enum) -> dict[str, int]:
    """The enumerators of the C++ definition."""
    members = type.cls.__members__
    if not type.labels or is_literal(type):
        return {name: int(member.value) for name, member in members.items()}
    numbers = {member: number for number, member in type.labels}
    return {name: numbers[member] for name, member in members.items()}


def plain_labels(type: Enum) -> dict[int, object]:
    """What each number stands for, with a member as its value."""
    return {n: each.value if isinstance(each, enum.Enum) else each for n, each in type.labels}


def _base_for(values: Sequence[int], name: str) -> Scalar:
    for dtype in (np.int32, np.int64, np.uint64):
        limits = np.iinfo(dtype)
        if all(limits.min <= value <= limits.max for value in values):
            return Scalar(np.dtype(dtype))
    raise SchemaError(f"the values of {name} do not fit in 64 bits; number them instead")


def _member_name(name: str) -> str:
    """`enum` reserves names with underscores at both ends, and `mro`."""
    reserved = name == "mro" or (name.startswith("_") and name.endswith("_"))
    return f"{name}value" if reserved else python_name(name)
