"""Columns of numbers, converted by the rules for single values."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest.errors import DataError
from cunest.schema import model
from cunest.schema.names import type_name
from cunest.transfer.fitting import member_of
from cunest.transfer.numeric import integer_range


def converted(
    values: NDArray[Any], type_: model.Scalar | model.Enum, path: Callable[[int], str], first: int
) -> NDArray[Any]:
    """`values` as `type_`. An error names `path(first + i)` for the ith value."""
    dtype = type_.base.dtype if isinstance(type_, model.Enum) else type_.dtype
    if values.dtype.kind == "f" and dtype.kind != "f":
        raise DataError(f"{path(first)}: expected {type_name(type_)}, got {values.dtype}")
    wrong = []
    if dtype.kind != "f" and not np.can_cast(values.dtype, dtype):
        have = np.iinfo(values.dtype)
        low, high = integer_range(dtype)
        if (outside := (values < max(low, have.min)) | (values > min(high, have.max))).any():
            wrong.append(int(outside.argmax()))
    if isinstance(type_, model.Enum) and (stranger := _first_stranger(values, type_)) is not None:
        wrong.append(stranger)
    if wrong:
        index = min(wrong)
        raise DataError(f"{path(first + index)}: {values[index]} does not fit {type_name(type_)}")
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)


def _first_stranger(values: NDArray[Any], enum: model.Enum) -> int | None:
    """An enum may have values that it does not list: an `IntEnum` any, a `Flag` combinations."""
    if issubclass(enum.cls, int):
        return None
    unlisted = np.flatnonzero(~np.isin(values, [member.value for member in enum.cls]))
    _, firsts = np.unique(values[unlisted], return_index=True)
    for index in unlisted[np.sort(firsts)]:
        try:
            member_of(enum, int(values[index]))
        except DataError:
            return int(index)
    return None
