"""Finds the type of a value that comes with no annotation.

A nested list is read one level at a time, with loops that run in C. A dataclass gives its own type,
so nothing under one is looked at. Where a level mixes kinds, its first value decides, and the
upload reports the first that does not fit. The upload would round a number in silence, so that is
ruled out here.
"""

import dataclasses
import enum
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from cunest.errors import SchemaError
from cunest.schema.annotations import MAX_NESTING, scalar_of, shared, type_of
from cunest.schema.model import FixedArray, NdArray, Pointer, Scalar, String, Type, Vector
from cunest.schema.rounding import Describe, always_holds, first_rounded

_Level: TypeAlias = Callable[[], Iterable[Any]]
"""Gives all the values at one depth, anew at each call."""

_NUMBERS = (int, float, np.number, np.bool_)
_WIDEST = Scalar(np.dtype(np.float64))


def infer(value: object, describe: Describe = lambda value: None) -> Type:
    """The type of `value`, or a `SchemaError` if the value does not tell."""
    return shared(_of_level(lambda: (value,), [], 0, describe))


def _of_level(level: _Level, strays: list[Any], depth: int, describe: Describe) -> Type:
    """`strays` stood beside the lists further up. They have no say, but their numbers must fit."""
    kinds = set(map(type, level()))
    first = next((value for value in level() if value is not None), None)
    if first is None:
        raise SchemaError(
            f"{_path(depth)}: {'None' if kinds else 'an empty list'} does not tell its type; "
            "pass the type as well, as in cn.to_device(value, list[cn.f32])"
        )
    if isinstance(first, enum.Enum):
        return type_of(type(first))
    if isinstance(first, _NUMBERS):
        item = _number({kind for kind in kinds if issubclass(kind, _NUMBERS)}, depth)
        is_sure = all(always_holds(item.dtype, kind) for kind in kinds)
        return _exact(item, itertools.chain(() if is_sure else level(), strays), depth, describe)
    if isinstance(first, str | bytes | bytearray):
        return String(binary=not isinstance(first, str))
    if isinstance(first, list | tuple | range) and np.ndarray not in kinds:
        return _sequence(level, kinds, strays, depth, describe)
    if isinstance(first, list | tuple | range | np.ndarray):
        mixed = len(kinds) > 1
        arrays = [a for a in level() if not mixed or isinstance(a, np.ndarray)]
        dtypes = _dtypes(arrays)
        item = _scalar(np.result_type(*(_scalar(each, depth).dtype for each in dtypes)), depth)
        unsure = level() if mixed or len(dtypes) > 1 else ()
        item = _exact(item, itertools.chain(unsure, strays), depth, describe)
        return _array(item, arrays[0].ndim)
    if description := describe(first):
        others = itertools.chain((each for each in level() if each is not first), strays)
        item = _exact(_scalar(description[0], depth), others, depth, describe)
        return _array(item, description[1])
    if dataclasses.is_dataclass(type(first)):
        struct = type_of(type(first))
        return Pointer(struct) if type(None) in kinds else struct
    raise SchemaError(f"{_path(depth)}: {type(first).__name__} has no layout in device memory")


def _number(kinds: set[type], depth: int) -> Scalar:
    """As in NumPy, Python's own numbers take the width of any NumPy scalars beside them."""
    sized = [np.dtype(kind) for kind in kinds if issubclass(kind, np.generic)]
    plain = [
        0.0 if issubclass(kind, float) else False if kind is bool else 0
        for kind in kinds
        if not issubclass(kind, np.generic)
    ]
    return _scalar(np.result_type(*sized, *plain), depth)


def _exact(usual: Scalar, values: Iterable[Any], depth: int, describe: Describe) -> Scalar:
    """`usual`, or a wider float if that is what leaves the numbers in `values` as they are."""
    if usual.dtype.kind != "f" or not (values := list(values)):
        return usual
    for item in dict.fromkeys([usual, _WIDEST]):
        if not (rounded := first_rounded(item.dtype, values, describe)):
            return item
    raise SchemaError(
        f"{_path(depth)}: these numbers together would be float64, which would round {rounded}; "
        "give each its own field of a dataclass, or pass the type if rounding does no harm"
    )


def _sequence(
    level: _Level, kinds: set[type], strays: list[Any], depth: int, describe: Describe
) -> Type:
    if depth >= MAX_NESTING:
        raise SchemaError(f"value: lists may nest at most {MAX_NESTING} deep, and hold no cycle")
    rows: list[Sequence[Any]] = list(level())
    if not kinds <= {list, tuple}:
        strays = strays + [row for row in rows if not isinstance(row, list | tuple | range)]
        rows = [row for row in rows if isinstance(row, list | tuple | range)]
    if depth >= 3:
        # Lists that hold each other would multiply at every level.
        rows = list(dict(zip(map(id, rows), rows, strict=True)).values())
    inner: _Level = (lambda: rows[0]) if len(rows) == 1 else lambda: itertools.chain(*rows)
    item = _of_level(inner, strays, depth + 1, describe)
    if all(issubclass(kind, tuple) for kind in kinds) and len(set(map(len, rows))) == 1:
        return FixedArray(item, len(rows[0]))
    return Vector(item)


def _dtypes(arrays: list[np.ndarray[Any, Any]]) -> set[np.dtype[Any]]:
    dtypes = set(map(operator.attrgetter("dtype"), arrays))
    if len(dtypes) > 1:
        # `np.array([])` is float64 by accident, so empty arrays have no say.
        dtypes = {array.dtype for array in arrays if array.size} or dtypes
    return dtypes


def _array(item: Scalar, ndim: int) -> Type:
    return item if ndim == 0 else Vector(item, as_array=True) if ndim == 1 else NdArray(item, ndim)


def _scalar(dtype: np.dtype[Any], depth: int) -> Scalar:
    if scalar := scalar_of(dtype):
        return scalar
    raise SchemaError(f"{_path(depth)}: the dtype {dtype} has no layout in device memory")


def _path(depth: int) -> str:
    return "value" + "[:]" * depth
