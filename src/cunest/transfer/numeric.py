"""Converts numbers and arrays of them by value, with their ranges checked."""

import builtins
import contextlib
import datetime
import itertools
import numbers
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest._native import LARGEST_PACKED
from cunest.errors import DataError, Error
from cunest.schema.annotations import array_of
from cunest.schema.model import NdArray, Scalar, Type
from cunest.transfer.misfits import misfit

_TIMES: dict[str, Any] = {
    "M": np.datetime64 | datetime.date,
    "m": np.timedelta64 | datetime.timedelta,
}
_DURATIONS = {
    "us": datetime.timedelta(microseconds=1),
    "ms": datetime.timedelta(milliseconds=1),
    "s": datetime.timedelta(seconds=1),
}
_SOURCE_KINDS = {"f": "biuf", "c": "biufc", "M": "Miu", "m": "miu"}


def fit_exactly(item: Scalar, shape: tuple[int, ...], value: object) -> NDArray[Any]:
    """An array of that shape whose values fit `item`. One number stands for all of them."""
    is_one = isinstance(value, numbers.Number | datetime.date | datetime.timedelta)
    if not shape or is_one or getattr(value, "shape", None) == ():
        with np.errstate(over="ignore"):
            return np.broadcast_to(np.array(fit_number(item, value), item.dtype), shape)
    array = fit_array(NdArray(item, len(shape)), item, len(shape), value)
    if array.shape != shape:
        raise DataError(f"expected the shape {shape}, got {array.shape}")
    return array


def fit_number(type: Scalar, value: Any) -> int | float | complex:
    """A time is given as the count of its units."""
    if isinstance(value, np.ndarray) and value.ndim == 0 and not missing_in(value):
        value = value[()]
    if isinstance(value, np.bool_):
        value = bool(value)
    if type.dtype.kind in "mM" and isinstance(value, _TIMES[type.dtype.kind]):
        return int(in_unit(type.dtype, _as_time(type.dtype, value)).astype(np.int64))
    if isinstance(value, np.timedelta64):
        raise misfit(type, value)
    if type.dtype.kind in "fc":
        is_real = type.dtype.kind == "f"
        if not isinstance(value, numbers.Real if is_real else numbers.Complex):
            raise misfit(type, value)
        try:
            return float(value.real) if is_real else complex(value)
        except OverflowError:
            raise DataError(f"the number is too large for {type.dtype}") from None
    try:
        number = operator.index(value)
    except Error:
        raise
    except TypeError:
        raise misfit(type, value) from None
    _check_range(type.dtype, number, "")
    return number


def in_unit(dtype: np.dtype[Any], times: NDArray[Any]) -> NDArray[Any]:
    """NumPy would round a time to a coarser unit, and wrap it in a finer one."""
    if times.dtype == dtype:
        return times
    if not np.can_cast(times.dtype, dtype, "same_kind"):  # NumPy has a length for a month
        raise DataError(f"{times.dtype} cannot be converted to {dtype}")
    try:
        converted = times.astype(dtype)
        changed = (converted.astype(times.dtype) != times) & ~np.isnat(times)
    except (OverflowError, TypeError, ValueError):
        raise DataError(f"{times.dtype} cannot be converted to {dtype}") from None
    if changed.any():
        raise DataError(f"{times[changed].flat[0]} has no exact value in {dtype}")
    return converted


def _as_time(dtype: np.dtype[Any], value: Any) -> NDArray[Any]:
    if hasattr(value, "to_numpy"):  # pandas counts nanoseconds
        value = value.to_numpy()
    elif isinstance(value, datetime.timedelta):
        # NumPy would count its microseconds, which may wrap.
        for unit, length in _DURATIONS.items():
            count, rest = divmod(value, length)
            if not rest and abs(count) < 2**63:
                return np.array(count, f"m8[{unit}]")
        raise DataError(f"{value} has no exact value in {dtype}")
    elif getattr(value, "tzinfo", None):
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.asarray(dtype.type(value))


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The lowest and highest value of an integer type, or of bool."""
    if dtype.kind == "b":
        return 0, 1
    limits = np.iinfo(np.int64 if dtype.kind in "mM" else dtype)
    return limits.min, limits.max


def _check_range(dtype: np.dtype[Any], number: int, where: str) -> None:
    low, high = integer_range(dtype)
    if not low <= number <= high:
        bits = number.bit_length()
        shown = number if bits <= 128 else f"an integer of {bits} bits"
        raise DataError(f"{shown}{where} is out of range for {dtype} ({low} to {high})")


def missing_in(value: Any) -> str | None:
    """The complaint, if an array lacks elements for which `np.asarray` would make up numbers."""
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        if value.dtype.names:
            is_masked = b"\1" in np.ma.getmaskarray(value).tobytes()
            return "the array has masked fields; fill them first" if is_masked else None
        if np.ma.is_masked(value):
            return "the array has masked elements; fill them first, or make it a list[T | None]"
    nulls = getattr(value, "null_count", 0)  # Polars counts them with a method
    if hasattr(getattr(value, "dtype", None), "na_value"):  # one of pandas' own dtypes
        nulls = int(np.sum(value.isna()))
    if isinstance(nulls := nulls() if callable(nulls) else nulls, int) and nulls:
        return "the array has nulls; fill or drop them first, or make it a list[T | None]"
    return None


def as_array(type: Type, value: object) -> NDArray[Any]:
    if isinstance(value, np.generic | str | bytes):
        raise misfit(type, value)
    if complaint := missing_in(value):
        raise DataError(complaint)
    try:
        return np.asarray(value)
    except (RuntimeError, TypeError, ValueError) as error:
        raise DataError(f"{misfit(type, value)} ({error})") from None


def fit_array(type: Type, item: Scalar, ndim: int, value: object) -> NDArray[Any]:
    """An array whose values fit. A long one is converted later, piece by piece as it is sent."""
    if not isinstance(value, Sequence) and not hasattr(value, "__array__"):
        raise misfit(type, value)
    if isinstance(value, list | tuple) and value:
        return _nested(type, item, ndim, value)
    array, dtype = as_array(type, value), item.dtype
    if array.size == 0 and array.ndim <= ndim:
        return np.empty(array.shape + (0,) * (ndim - array.ndim), dtype)
    if array.ndim != ndim:
        raise misfit(type, array)
    if array.dtype == object:
        return np.array([fit_number(item, each) for each in array.flat], dtype).reshape(array.shape)
    if array.dtype.kind not in _SOURCE_KINDS.get(dtype.kind, "biu"):
        raise misfit(type, array)
    if array.dtype.kind in "mM":
        array = in_unit(dtype, array)
    elif dtype.kind not in "fc" and not np.can_cast(array.dtype, dtype):
        for place in (array.argmin(), array.argmax()):
            index = [int(i) for i in np.unravel_index(place, array.shape)]
            _check_range(dtype, int(array[tuple(index)]), f" at {index}")
    if array.size * dtype.itemsize > LARGEST_PACKED:
        return array
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, dtype)


def _nested(type: Type, item: Scalar, ndim: int, rows: Sequence[Any]) -> NDArray[Any]:
    """NumPy reads nested lists fast, but drops masks, can make integers floats, and has no path."""
    level = rows
    for _ in range(ndim):
        if not (kinds := {*map(builtins.type, level)}) <= {list, tuple}:
            break
        level = list(itertools.chain.from_iterable(level))
    # It would also give times one unit, in which some may wrap.
    if item.dtype.kind not in "mM" and all(
        kind is np.ndarray or issubclass(kind, int | float | complex | np.generic) for kind in kinds
    ):
        with contextlib.suppress(DataError):
            return fit_array(type, item, ndim, as_array(type, rows))
    return _stacked(item, ndim, rows, "")


def _stacked(item: Scalar, ndim: int, rows: Sequence[Any], where: str) -> NDArray[Any]:
    inner = array_of(item, max(ndim - 1, 1))
    parts: list[Any] = []
    for i, row in enumerate(rows):
        if ndim > 1 and isinstance(row, list | tuple) and row:
            part: Any = _stacked(item, ndim - 1, row, f"{where}[{i}]")
        else:
            try:
                part = fit_array(inner, item, ndim - 1, row) if ndim > 1 else fit_number(item, row)
            except DataError as error:
                raise DataError(f"at {where}[{i}], {error}") from None
        if ndim > 1 and parts and part.shape != parts[0].shape:
            raise DataError(
                f"at {where}[{i}], expected the shape {parts[0].shape}, got {part.shape}"
            )
        parts.append(part)
    with np.errstate(over="ignore"):
        return np.array(parts, item.dtype)
