"""A NumPy structured array as the bytes of a list of structs, with no object for any row."""

import functools
import itertools
import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest._native import LARGEST_PACKED
from cunest.errors import DataError
from cunest.schema.annotations import array_of
from cunest.schema.dtypes import dtype_of, with_formats
from cunest.schema.model import Enum, Field, FixedArray, Scalar, Struct, Type
from cunest.schema.walk import element, inline_kinds, is_flat
from cunest.transfer.numeric import fit_array
from cunest.transfer.rows import default_of, is_zero, match_columns


def as_structs(struct: Struct, array: NDArray[Any]) -> NDArray[Any] | None:
    """None if its rows must be read one by one: for a container with items, or for an error."""
    dtype = dtype_of(struct)
    if dtype is not None and array.dtype == dtype and Enum not in inline_kinds(struct):
        # As in `fit_array`, only a long one is read with its strides.
        return array if array.nbytes > LARGEST_PACKED else np.ascontiguousarray(array)
    converted = np.zeros(array.shape, _with_gaps(struct) if dtype is None else dtype)
    return converted if _fill(converted, struct, array, "") else None


def _with_gaps(struct: Struct) -> np.dtype[Any]:
    """A field that NumPy has no dtype for is so many bytes."""
    dtypes = ((dtype_of(field.type), field.type.size) for field in struct.fields)
    return with_formats(struct, [f"V{size}" if dtype is None else dtype for dtype, size in dtypes])


def _fill(target: NDArray[Any], struct: Struct, source: NDArray[Any], path: str) -> bool:
    names = source.dtype.names or ()
    numbers = match_columns(struct, names)
    for field in struct.fields:
        into = target[field.key if struct.dtype is not None else field.name]
        if (number := numbers[field.name]) is None:
            if not _fill_default(into, source.shape, struct, field):
                return False
            continue
        column, item, where = source[names[number]], element(field.type), f"{path}.{field.name}"
        if column.shape != into.shape or dtype_of(item) is None:
            return False
        if isinstance(item, Struct):
            if not column.dtype.names or not _fill(into, item, column, where):
                return False
        elif isinstance(item, Enum):
            if column.dtype.kind not in "biuU":
                return False
            values, rows = np.unique(column, return_inverse=True)
            if (data := _packed(values.tolist(), item)) is None:
                return False
            into[...] = np.frombuffer(data, into.dtype)[rows].reshape(into.shape)
        elif into.dtype.kind in "SUV":
            if column.dtype.kind != into.dtype.kind or column.itemsize > into.itemsize:
                return False
            into[...] = column
        elif not isinstance(item, Scalar):
            return False
        else:
            expected = array_of(item, max(column.ndim, 1))
            try:
                with np.errstate(over="ignore"):
                    into[...] = fit_array(expected, item, column.ndim, column)
            except DataError as error:
                raise DataError(f"in the field {where[1:]}, {error}") from None
    return True


def _fill_default(into: NDArray[Any], shape: tuple[int, ...], struct: Struct, field: Field) -> bool:
    """A factory is called for each row, as it is for any other kind of row."""
    if (default := default_of(struct, field)) is None:
        return False
    each = itertools.starmap(default, itertools.repeat((), math.prod(shape)))
    if not is_flat(field.type):
        return all(map(functools.partial(is_zero, struct, field), each))
    values = list(each)
    if values and all(map(operator.is_, values, itertools.repeat(values[0]))):
        values, shape = values[:1], (1,) * len(shape)
    if (data := _packed(values, field.type)) is not None:
        into[...] = np.frombuffer(data, into.dtype).reshape(shape + into.shape[len(shape) :])
    return data is not None


def _packed(values: list[Any], type: Type) -> bytes | None:
    """Flat values end to end, or None if one does not fit."""
    from cunest.transfer.upload import pack_value  # which calls this module for arrays

    try:
        return pack_value(values, FixedArray(type, len(values)), lambda *_: b"") if values else b""
    except DataError:
        return None
