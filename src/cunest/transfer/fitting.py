"""Converts the values that the native loops cannot take, or says why they do not fit."""

import dataclasses
import enum
import functools
import reprlib
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest.devices.arrays import DeviceArray
from cunest.errors import DataError, SchemaError
from cunest.schema import model
from cunest.schema.annotations import type_of
from cunest.schema.layout import difference
from cunest.schema.model import Enum, Opaque, Pointer, Scalar, Struct, Type
from cunest.schema.walk import never_zero
from cunest.transfer.misfits import described, misfit
from cunest.transfer.numeric import as_array, fit_array, fit_number


@dataclass(frozen=True, slots=True)
class Foreign:
    """A field whose data is already on the device.

    It has either `header`, the field's finished bytes, or an `array` to copy into a new block.
    `shape`, if known, is checked against the field's count.
    """

    header: bytes | None = None
    shape: tuple[int, ...] | None = None
    array: DeviceArray | None = None


def fit(type: Type, value: Any) -> object:
    """A host value in a form that the loops take for `type`."""
    if value is None and (part := never_zero(type)):
        type = part
    match type:
        case Scalar():
            return fit_number(type, value)
        case Enum():
            return _member(type, value)
        case Struct():
            return _record(type, value, type)
        case model.String():
            return _text(value, "bytes" if type.binary else "str")
        case Pointer(_, "c-string"):
            return _text(value, "str or bytes")
        case Pointer(Opaque() as target) | (Opaque() as target):
            raise SchemaError(f"{target.name} cannot be copied: {target.reason}")
        case Pointer(Struct() as target, "one"):
            return _record(target, value, type)
        case Pointer(target, "one"):
            return value
        case model.FixedArray():
            return _fixed(type, value)
        case model.NdArray(item, ndim):
            return fit_array(type, item, ndim, value)
        case model.Vector(item) | model.Bag(item) | Pointer(item):
            return _sequence(type, item, value)
    raise misfit(type, value)


def items_of(value: object) -> Collection[object]:
    """The objects in a value that could stand for a list of them, or none."""
    if hasattr(value, "__array__"):
        try:
            array = np.asarray(value)
        except (RuntimeError, TypeError, ValueError):
            return ()
        return array if array.ndim and array.dtype == object else ()
    return value if isinstance(value, Sequence | Set) and not isinstance(value, str) else ()


def _member(type: Enum, value: Any) -> int:
    """Integers stand for their members. C's enums, which are `IntEnum`s, also hold other values."""
    if isinstance(value, enum.Enum) and value.__class__.__name__ != type.cls.__name__:
        raise misfit(type, value)
    if not isinstance(value, enum.Enum | int | np.integer):
        raise misfit(type, value)
    number = int(fit_number(type.base, value.value if isinstance(value, enum.Enum) else value))
    if isinstance(value, enum.Enum):
        namesake = type.cls.__members__.get(value.name, value)
        if namesake.value != number:
            raise DataError(
                f"{type.name}.{value.name} is {namesake.value}, "
                f"but {number} in the class of that name that this value is of"
            )
    if not issubclass(type.cls, int):
        member_of(type, number)
    return number


def member_of(type: Enum, number: int) -> object:
    """The member with that value. An `IntEnum` with none gives the integer itself."""
    try:
        return type.cls(number)
    except ValueError:
        if issubclass(type.cls, int):
            return number
        raise DataError(f"{number} is not a value of {type.name}") from None


def _record(struct: Struct, value: object, field_type: Type) -> object:
    cls: Any = value.__class__
    if cls is struct.cls:
        return value
    if isinstance(value, struct.cls):
        known = {field.name for field in struct.fields}
        fields = dataclasses.fields(cls)
        if lost := [field.name for field in fields if field.name not in known]:
            raise DataError(
                f"expected {struct.name}, got its subclass {cls.__name__}, "
                f"whose field {lost[0]!r} would be lost"
            )
        return value
    # `float3` and its kin are most easily written as tuples.
    if struct.reflected and isinstance(value, tuple) and len(value) == len(struct.fields):
        return struct.cls(**{f.name: v for f, v in zip(struct.fields, value, strict=True)})
    if cls.__name__ != struct.cls.__name__:
        raise misfit(field_type, value)
    if problem := _difference(struct, cls):
        raise DataError(f"expected {struct.name}, got another class of that name ({problem})")
    return value


@functools.lru_cache(maxsize=256)
def _difference(struct: Struct, namesake: type) -> str | None:
    """A class that was defined again, as in a notebook, fits if its layout is the same."""
    if not dataclasses.is_dataclass(namesake):
        return "it is not a dataclass"
    return difference(struct, type_of(namesake))


def _text(value: object, expected: str) -> bytes:
    if isinstance(value, str) and "str" in expected:
        try:
            return value.encode("utf-8", "surrogateescape")
        except UnicodeEncodeError as error:
            shown = reprlib.repr(value[error.start])
            raise DataError(f"{shown} at index {error.start} has no UTF-8 form") from None
    if isinstance(value, bytes | bytearray | memoryview) and "bytes" in expected:
        return bytes(value)
    raise DataError(f"expected {expected}, got {described(value)}")


def _fixed(type: model.FixedArray, value: Any) -> Sequence[object]:
    item = type.item
    if isinstance(value, str | bytes) and isinstance(item, Scalar) and item.dtype.char in "bB":
        text = _text(value, "str or bytes")
        if len(text) + isinstance(value, str) > type.length:
            raise DataError(f"{len(text)} bytes of text do not fit in char[{type.length}]")
        value = np.frombuffer(text.ljust(type.length, b"\0"), item.dtype)
    items = _sequence(type, item, value)
    if len(items) != type.length:
        raise DataError(f"expected {type.length} items, got {len(items)}")
    return items.tolist() if isinstance(items, np.ndarray) else items


def _sequence(type: Type, item: Type, value: Any) -> list[object] | NDArray[Any]:
    if isinstance(value, str):
        raise misfit(type, value)
    if isinstance(value, bytes | bytearray):
        if not (isinstance(item, Scalar) and item.dtype.char in "bB"):
            raise misfit(type, value)
        return np.frombuffer(value, item.dtype)
    if isinstance(value, memoryview) or hasattr(value, "__array__"):
        array = as_array(type, value)
        if isinstance(item, Scalar) and array.dtype != object:
            return fit_array(type, item, 1, array)
        if array.ndim == 0:
            raise misfit(type, value)
        return list(array)
    if isinstance(value, Sequence) or (type.__class__ is model.Bag and isinstance(value, Set)):
        return list(value)
    raise misfit(type, value)
