"""Converts the values that the native loops cannot take, or says why they do not fit."""

from __future__ import annotations

import dataclasses
import enum
import numbers
import operator
import reprlib
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest.backends.arrays import DeviceArray
from cunest.errors import DataError, SchemaError
from cunest.heap.format import LARGEST_PACKED
from cunest.schema.annotations import type_of
from cunest.schema.layout import difference
from cunest.schema.model import (
    Bag,
    Enum,
    FixedArray,
    NdArray,
    Opaque,
    Pointer,
    Scalar,
    String,
    Struct,
    Type,
    Vector,
)
from cunest.schema.names import type_name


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
    match type:
        case Scalar():
            return _number(type, value)
        case Enum():
            return _member(type, value)
        case Struct():
            return _record(type, value, type)
        case String():
            return _text(value, "bytes" if type.binary else "str")
        case Pointer(_, "c-string"):
            return _text(value, "str or bytes")
        case Pointer(Opaque() as target) | (Opaque() as target):
            raise SchemaError(f"{target.name} cannot be copied: {target.reason}")
        case Pointer(Struct() as target, "one"):
            return _record(target, value, type)
        case Pointer(target, "one"):
            return value
        case FixedArray():
            return _fixed(type, value)
        case NdArray(item, ndim):
            return _array(type, item, ndim, value)
        case Vector(item) | Bag(item) | Pointer(item):
            return _sequence(type, item, value)
    raise misfit(type, value)


def fit_exactly(item: Scalar, shape: tuple[int, ...], value: object) -> NDArray[Any]:
    """An array of that shape whose values fit `item`. One number stands for all of them."""
    if not shape or isinstance(value, numbers.Number | np.generic):
        with np.errstate(over="ignore"):
            return np.broadcast_to(np.array(_number(item, value), item.dtype), shape)
    array = _array(NdArray(item, len(shape)), item, len(shape), value)
    if array.shape != shape:
        raise DataError(f"expected the shape {shape}, got {array.shape}")
    return array


def items_of(value: object) -> Collection[object]:
    """The objects in a value that could stand for a list of them, or none."""
    if isinstance(value, np.ndarray):
        return value if value.ndim and value.dtype == object else ()
    return value if isinstance(value, Sequence | Set) and not isinstance(value, str) else ()


def misfit(type: Type, value: object) -> DataError:
    return DataError(f"expected {_expected(type)}, got {_described(value)}")


def _expected(type: Type) -> str:
    match type:
        case NdArray(item, ndim):
            return f"a {ndim}-D array of {type_name(item)}"
        case Vector(item, True):
            return f"an array of {type_name(item)}"
        case Pointer(item, extent) if extent not in ("one", "c-string"):
            return f"an array of {type_name(item)}"
        case Vector(item) | Bag(item):
            return f"a list of {type_name(item)}"
        case FixedArray(item, length):
            return f"a tuple of {length} {type_name(item)}"
    return type_name(type)


def _described(value: object) -> str:
    if isinstance(value, np.ndarray | DeviceArray):
        return f"{'an' if value.ndim == 1 else f'a {value.ndim}-D'} array of {value.dtype}"
    return "None" if value is None else type(value).__name__


def _number(type: Scalar, value: Any) -> int | float:
    if isinstance(value, np.ndarray) and value.ndim == 0 and not np.ma.is_masked(value):
        value = value[()]
    if isinstance(value, np.bool_):
        value = bool(value)
    if isinstance(value, np.timedelta64):
        raise misfit(type, value)
    if type.dtype.kind == "f":
        if not isinstance(value, numbers.Real):
            raise misfit(type, value)
        try:
            return float(value)
        except OverflowError:
            raise DataError(f"the number is too large for {type.dtype}") from None
    try:
        number = operator.index(value)
    except TypeError:
        raise misfit(type, value) from None
    _check_range(type.dtype, number, "")
    return number


def _check_range(dtype: np.dtype[Any], number: int, where: str) -> None:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not low <= number <= high:
        bits = number.bit_length()
        shown = number if bits <= 128 else f"an integer of {bits} bits"
        raise DataError(f"{shown}{where} is out of range for {dtype} ({low} to {high})")


def _member(type: Enum, value: Any) -> int:
    """Integers stand for their members. C's enums, which are `IntEnum`s, also hold other values."""
    if isinstance(value, enum.Enum) and value.__class__.__name__ != type.cls.__name__:
        raise misfit(type, value)
    if not isinstance(value, enum.Enum | int | np.integer):
        raise misfit(type, value)
    number = int(_number(type.base, value.value if isinstance(value, enum.Enum) else value))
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
    cls = value.__class__
    if cls is struct.cls:
        return value
    if isinstance(value, struct.cls):
        known = {field.name for field in struct.fields}
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        if lost := [field.name for field in fields if field.name not in known]:
            raise DataError(
                f"expected {struct.name}, got its subclass {cls.__name__}, "
                f"whose field {lost[0]!r} would be lost"
            )
        return value
    if struct.reflected:
        # `float3` and its kin are most easily written as tuples.
        if isinstance(value, tuple) and len(value) == len(struct.fields):
            return struct.cls(**{f.name: v for f, v in zip(struct.fields, value, strict=True)})
        same_name = cls.__name__ == struct.cls.__name__ and dataclasses.is_dataclass(cls)
        if same_name and difference(struct, type_of(cls)) is None:
            return value
    if cls.__name__ == struct.cls.__name__:
        raise DataError(f"expected {struct.name}, got another class of that name")
    raise misfit(field_type, value)


def _text(value: object, expected: str) -> bytes:
    if isinstance(value, str) and "str" in expected:
        try:
            return value.encode("utf-8", "surrogateescape")
        except UnicodeEncodeError as error:
            shown = reprlib.repr(value[error.start])
            raise DataError(f"{shown} at index {error.start} has no UTF-8 form") from None
    if isinstance(value, bytes | bytearray | memoryview) and "bytes" in expected:
        return bytes(value)
    raise DataError(f"expected {expected}, got {_described(value)}")


def _fixed(type: FixedArray, value: Any) -> Sequence[object]:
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
        array = _as_array(type, value)
        if isinstance(item, Scalar) and array.dtype != object:
            return _array(type, item, 1, array)
        if array.ndim == 0:
            raise misfit(type, value)
        return list(array)
    if isinstance(value, Sequence) or (isinstance(type, Bag) and isinstance(value, Set)):
        return list(value)
    raise misfit(type, value)


def _as_array(type: Type, value: object) -> NDArray[Any]:
    if isinstance(value, np.generic | str | bytes):
        raise misfit(type, value)
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.ma.is_masked(value):
        raise DataError("the array has masked elements; fill them first")
    try:
        return np.asarray(value)
    except (RuntimeError, TypeError, ValueError) as error:
        raise DataError(f"{misfit(type, value)} ({error})") from None


def _array(type: Type, item: Scalar, ndim: int, value: object) -> NDArray[Any]:
    """An array whose values fit. A long one is converted later, piece by piece as it is sent."""
    if not isinstance(value, Sequence) and not hasattr(value, "__array__"):
        raise misfit(type, value)
    array, dtype = _as_array(type, value), item.dtype
    if array.size == 0 and array.ndim <= ndim:
        return np.empty(array.shape + (0,) * (ndim - array.ndim), dtype)
    if array.ndim != ndim:
        raise misfit(type, array)
    if array.dtype == object:
        return np.array([_number(item, each) for each in array.flat], dtype).reshape(array.shape)
    if array.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
        raise misfit(type, array)
    if dtype.kind != "f" and not np.can_cast(array.dtype, dtype):
        for place in (array.argmin(), array.argmax()):
            index = [int(i) for i in np.unravel_index(place, array.shape)]
            _check_range(dtype, int(array[tuple(index)]), f" at {index}")
    if array.size * dtype.itemsize > LARGEST_PACKED:
        return array
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, dtype)
