"""Finds a number that a floating-point type would change."""

from __future__ import annotations

import numbers
import reprlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cunest.errors import Error
from cunest.schema.annotations import MAX_NESTING

Describe: TypeAlias = Callable[[Any], tuple[np.dtype[Any], int] | None]
"""Gives the dtype and dimensions of an array of another library, and None for anything else."""

_REFUSALS = (BufferError, Error, RuntimeError, TypeError, ValueError)


def always_holds(target: np.dtype[Any], kind: type) -> bool:
    """Whether the floating-point `target` holds every number of that class exactly."""
    if not issubclass(kind, bool | float | np.number | np.bool_):
        return False
    source = np.dtype(np.float64 if issubclass(kind, float) else kind)
    return source.itemsize + (source.kind != "f") <= target.itemsize


def first_rounded(target: np.dtype[Any], values: Iterable[Any], describe: Describe) -> str | None:
    """A number, at any depth of `values`, that `target` would change, as text for a message.

    What is no number at all is left for the upload to refuse.
    """
    level = list(values)
    # The commonest mixture, which needs no conversion to tell.
    is_plain = target == np.float64 and {*map(type, level)} == {int, float}
    if is_plain and max(map(abs, level)) <= 2**53:
        return None
    for _ in range(MAX_NESTING):
        deeper: list[Any] = []
        for kind in dict.fromkeys(map(type, level)):
            if always_holds(target, kind) or issubclass(kind, str):
                continue
            group = [value for value in level if type(value) is kind]
            if issubclass(kind, np.number):
                found = _in_array(target, np.array(group))
            elif issubclass(kind, numbers.Real):
                found = _in_numbers(target, group)
            else:
                distinct = {id(value): value for value in group}.values()
                each = (_in_holder(target, value, describe, deeper) for value in distinct)
                found = next(filter(None, each), None)
            if found:
                return found
        level = deeper
    return None


def _in_holder(
    target: np.dtype[Any], value: Any, describe: Describe, deeper: list[Any]
) -> str | None:
    """An array is read here. The objects in anything else are added to `deeper`."""
    description = None
    with suppress(Error):
        description = None if isinstance(value, list | tuple | np.ndarray) else describe(value)
    if description and always_holds(target, description[0].type):
        return None
    array = _on_host(value) if description or hasattr(value, "__array__") else None
    if array is None:
        if description:
            return f"a device array of {description[0]}"
        deeper += value if isinstance(value, Sequence) else ()
    elif array.dtype != object:
        return _in_array(target, array)
    elif array.ndim or array.item() is not value:
        deeper += array.ravel().tolist()
    return None


def _on_host(value: Any) -> NDArray[Any] | None:
    if hasattr(value, "__array__"):
        with suppress(*_REFUSALS):
            return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        with suppress(*_REFUSALS):
            return np.from_dlpack(value, device="cpu")
    return None


def _in_array(target: np.dtype[Any], array: NDArray[Any]) -> str | None:
    if array.dtype.kind not in "iuf" or always_holds(target, array.dtype.type):
        return None
    with np.errstate(over="ignore"):
        converted = array.astype(target)
    if array.dtype.kind == "f":
        changed = array[(converted != array) & ~np.isnan(array)]
        return str(changed[0]) if changed.size else None
    # NumPy would compare an integer with a float as two floats, so Python compares the large ones.
    return _in_numbers(target, array[abs(converted) >= 2 ** np.finfo(target).nmant].tolist())


def _in_numbers(target: np.dtype[Any], values: list[Any]) -> str | None:
    try:
        with np.errstate(over="ignore"):
            converted = np.array(values, target).tolist()
    except OverflowError:
        return "a number of more than 1,024 bits"
    if converted == values:
        return None
    changed = (a for a, b in zip(values, converted, strict=True) if a != b and b == b)
    return next(map(reprlib.repr, changed), None)
