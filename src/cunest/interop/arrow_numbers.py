"""Columns of numbers, converted by the rules for single values."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest.errors import DataError
from cunest.schema import model
from cunest.schema.names import type_name

_ACCEPTED_KINDS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf"}


def converted(
    values: NDArray[Any], type_: model.Scalar | model.Enum, path: Callable[[int], str], first: int
) -> NDArray[Any]:
    """`values` as `type_`. An error names `path(first + i)` for the ith value."""
    dtype = type_.base.dtype if isinstance(type_, model.Enum) else type_.dtype
    if values.dtype.kind not in _ACCEPTED_KINDS[dtype.kind]:
        raise DataError(f"{path(first)}: expected {type_name(type_)}, got {values.dtype}")
    wrong = None
    if isinstance(type_, model.Enum) and not issubclass(type_.cls, enum.Flag):
        wrong = ~np.isin(values, [member.value for member in type_.cls])
    elif dtype.kind in "iu" and not np.can_cast(values.dtype, dtype):
        have, limits = np.iinfo(values.dtype), np.iinfo(dtype)
        wrong = (values < max(limits.min, have.min)) | (values > min(limits.max, have.max))
    if wrong is not None and wrong.any():
        index = int(wrong.argmax())
        raise DataError(f"{path(first + index)}: {values[index]} does not fit {type_name(type_)}")
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)
