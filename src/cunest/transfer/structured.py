"""A NumPy structured array as the bytes of a list of structs, with no object for any row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest._native import LARGEST_PACKED
from cunest.errors import DataError
from cunest.schema.dtypes import dtype_of
from cunest.schema.model import Enum, NdArray, Scalar, Struct, Vector
from cunest.schema.walk import element, inline_kinds
from cunest.transfer.numeric import fit_array
from cunest.transfer.rows import match_columns


def as_structs(struct: Struct, array: NDArray[Any]) -> NDArray[Any] | None:
    """None if its rows must be read one by one: for a default, an enum or a container."""
    dtype = dtype_of(struct)
    if dtype is None or Enum in inline_kinds(struct):
        return None
    if array.dtype == dtype:
        # As in `fit_array`, only a long one is read with its strides.
        return array if array.nbytes > LARGEST_PACKED else np.ascontiguousarray(array)
    converted = np.zeros(array.shape, dtype)
    return converted if _fill(converted, struct, array, "") else None


def _fill(target: NDArray[Any], struct: Struct, source: NDArray[Any], path: str) -> bool:
    names = source.dtype.names or ()
    numbers = match_columns(struct, names)
    for field in struct.fields:
        if (number := numbers[field.name]) is None:
            return False
        into = target[field.key if struct.dtype is not None else field.name]
        column, item, where = source[names[number]], element(field.type), f"{path}.{field.name}"
        if column.shape != into.shape:
            return False
        if isinstance(item, Struct):
            if not column.dtype.names or not _fill(into, item, column, where):
                return False
        elif into.dtype.kind in "SUV":
            if column.dtype.kind != into.dtype.kind or column.itemsize > into.itemsize:
                return False
            into[...] = column
        elif not isinstance(item, Scalar):
            return False
        else:
            expected = NdArray(item, column.ndim) if column.ndim > 1 else Vector(item, True)
            try:
                with np.errstate(over="ignore"):
                    into[...] = fit_array(expected, item, column.ndim, column)
            except DataError as error:
                raise DataError(f"in the field {where[1:]}, {error}") from None
    return True
