"""Converts the values that the native loops cannot take, or says why they do not fit."""

import array
import enum
import reprlib
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest.devices.arrays import DeviceArray
from cunest.errors import DataError, SchemaError
from cunest.schema import model
from cunest.schema.enums import is_literal, plain_labels
from cunest.schema.model import Enum, Opaque, Pointer, Scalar, Struct, Type
from cunest.schema.names import type_name
from cunest.schema.walk import never_zero, takes_none
from cunest.transfer.maps import fit_map
from cunest.transfer.misfits import described, misfit
from cunest.transfer.numeric import as_array, fit_array, fit_number, missing_in
from cunest.transfer.rows import fit_record
from cunest.transfer.structured import as_structs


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
            return _labelled(type, value) if type.labels else _member(type, value)
        case Struct():
            return fit_record(type, value, type)
        case model.String():
            return _text(value, "bytes" if type.binary else "str")
        case Pointer(_, "c-string"):
            return _text(value, "str or bytes")
        case Pointer(Opaque() as target) | (Opaque() as target):
            raise SchemaError(f"{target.name} cannot be copied: {target.reason}")
        case Pointer(Struct() as target, "one"):
            return fit_record(target, value, type)
        case Pointer(target, "one"):
            return value
        case model.FixedArray():
            return _fixed(type, value)
        case model.Tuple():
            return _mixed(type, value)
        case model.Map():
            return fit_map(type, value)
        case model.NdArray(item, ndim):
            return fit_array(type, item, ndim, value)
        case model.Vector(item) | model.Bag(item) | Pointer(item):
            return _sequence(type, item, value)
    raise misfit(type, value)


def items_of(value: object) -> Collection[object]:
    """The objects in a value that could stand for a list of them, or a dict's values, or none."""
    if isinstance(value, Mapping):
        return value.values()
    if hasattr(value, "__array__"):
        try:
            objects = np.asarray(value)
        except (RuntimeError, TypeError, ValueError):
            return ()
        return objects if objects.ndim and objects.dtype == object else ()
    return value if isinstance(value, Sequence | Set) and not isinstance(value, str) else ()


def _member(type: Enum, value: Any) -> int:
    """Integers stand for their members. C's enums, which are `IntEnum`s, also hold other values."""
    if isinstance(value, enum.Enum) and value.__class__.__name__ != type.cls.__name__:
        raise misfit(type, value)
    if not isinstance(value, enum.Enum | int | np.integer):
        raise misfit(type, value)
    number: Any = fit_number(type.base, value.value if isinstance(value, enum.Enum) else value)
    if isinstance(value, enum.Enum):
        namesake = type.cls.__members__.get(value.name, value)
        if namesake.value != number:
            raise DataError(
                f"{type.name}.{value.name} is {namesake.value}, "
                f"but {number} in the class of that name that this value is of"
            )
    if not issubclass(type.cls, int):
        member_of(type, number)
    return int(number)


def member_of(type: Enum, number: int) -> object:
    """The member with that value. An `IntEnum` with none gives the integer itself."""
    if type.labels:
        if number not in (labels := dict(type.labels)):
            raise DataError(f"{number} is not the number of a value of {type_name(type)}")
        return labels[number]
    try:
        return type.cls(number)
    except ValueError:
        if issubclass(type.cls, int):
            return number
        raise DataError(f"{number} is not a value of {type.name}") from None


def _labelled(type: Enum, value: Any) -> int:
    """A member's value stands for it, and so does its namesake in a class defined again."""
    if isinstance(value, enum.Enum) and not is_literal(type):
        if value.__class__.__name__ != type.cls.__name__:
            raise misfit(type, value)
        value = value.value
    plain = value.item() if isinstance(value, np.generic) else value
    labels = plain_labels(type)
    if equal := [
        n for n, each in labels.items() if isinstance(plain, each.__class__) and plain == each
    ]:
        return max(equal, key=lambda number: labels[number].__class__ is plain.__class__)
    raise DataError(f"{reprlib.repr(value)} is not a value of {type_name(type)}")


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
    elif isinstance(value, str) and item == Scalar(np.dtype(np.uint32)):
        value = [*map(ord, value.ljust(type.length, "\0"))]
    elif isinstance(value, np.void) and value.dtype.names:
        value = [value[name] for name in value.dtype.names]
    items = _sequence(type, item, value)
    if len(items) != type.length:
        raise DataError(f"expected {type.length} items, got {len(items)}")
    if isinstance(items, np.ndarray) and items.dtype.kind not in "mMV":
        return list(items.tolist())
    return list(items)


def _mixed(type: model.Tuple, value: Any) -> Sequence[object]:
    is_row = isinstance(value, np.void) and value.dtype.names
    if isinstance(value, str | bytes) or not (is_row or isinstance(value, Sequence)):
        raise misfit(type, value)
    if len(value) != len(type.items):
        raise DataError(f"expected {len(type.items)} items, got {len(value)}")
    return list(value)


def _sequence(type: Type, item: Type, value: Any) -> list[object] | NDArray[Any]:
    if isinstance(value, str):
        raise misfit(type, value)
    if isinstance(value, bytes | bytearray):
        if not (isinstance(item, Scalar) and item.dtype.char in "bB"):
            raise misfit(type, value)
        return np.frombuffer(value, item.dtype)
    if takes_none(item) and missing_in(value):
        return list(value.to_pylist() if hasattr(value, "to_pylist") else _unmasked(value))
    if isinstance(value, memoryview | array.array) or hasattr(value, "__array__"):
        items = as_array(type, value)
        if isinstance(item, Scalar) and items.dtype != object:
            return fit_array(type, item, 1, items)
        if items.ndim == 0:
            raise misfit(type, value)
        if isinstance(item, Struct) and items.dtype.names and items.ndim == 1:
            structs = None if isinstance(type, model.FixedArray) else as_structs(item, items)
            return list(items) if structs is None else structs
        return list(items.tolist() if items.dtype.kind in "SU" else items)
    if isinstance(value, Sequence) or (type.__class__ is model.Bag and isinstance(value, Set)):
        return list(value)
    raise misfit(type, value)


def _unmasked(values: Any) -> list[object]:
    return [None if value is np.ma.masked else value for value in values]
