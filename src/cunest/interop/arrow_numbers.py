"""Columns of numbers and labels, converted by the rules for single values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cunest.errors import DataError
from cunest.interop import arrow_columns, arrow_types
from cunest.schema import model
from cunest.schema.enums import plain_labels
from cunest.schema.names import type_name
from cunest.schema.walk import stored_dtype
from cunest.transfer.fitting import fit, member_of
from cunest.transfer.numeric import in_unit, integer_range

Number = model.Scalar | model.Enum
Path = Callable[[int], str]
"""The path of a column's nth value. It is worked out only for an error."""


def holds_numbers(kind: pa.DataType, type_: Number) -> bool:
    """Whether a plain column of that kind is for `values_of`."""
    if isinstance(type_, model.Enum) and is_mixed(type_):
        return bool(pa.types.is_union(kind) or not kind.num_fields)
    if isinstance(type_, model.Enum) and (labels := labels_of(type_)) is not None:
        return bool(arrow_columns.is_text(kind) or kind == labels.type)
    if isinstance(type_, model.Scalar) and type_.dtype.kind == "c" and pa.types.is_struct(kind):
        return [field.name for field in kind] == ["real", "imag"]
    return arrow_types.dtype_of(kind) is not None or bool(pa.types.is_decimal(kind))


def labels_of(enum: model.Enum) -> pa.Array | None:
    """What its numbers stand for, in their order, if that is all strings or all bools."""
    labels = list(plain_labels(enum).values())
    return pa.array(labels) if {*map(type, labels)} in ({str}, {bool}) else None


def is_mixed(enum: model.Enum) -> bool:
    """Whether its values are of several of Arrow's types, so that its column is a union."""
    kinds = {*map(type, plain_labels(enum).values())}
    return len(kinds) > 1 and kinds <= {bool, int, float, str, bytes}


def mixed_labels(enum: model.Enum) -> pa.Array:
    labels = list(plain_labels(enum).values())
    kinds = list(dict.fromkeys(map(type, labels)))
    numbers = np.array([kinds.index(type(label)) for label in labels])
    members = [pa.array([label for label in labels if type(label) is kind]) for kind in kinds]
    return arrow_columns.dense_union([kind.__name__ for kind in kinds], numbers, members)


def values_of(column: pa.Array, type_: Number, path: Path) -> NDArray[Any]:
    """`column` as `type_`. What stands for a null has no meaning, unless it is a time's NaT."""
    kind = column.type
    dtype = stored_dtype(type_)
    if isinstance(type_, model.Enum) and (labels := labels_of(type_)) is not None:
        return _numbered(column, type_, labels, path)
    if isinstance(type_, model.Enum) and is_mixed(type_):
        return _numbered_by_value(column, type_, path)
    if pa.types.is_struct(kind):
        return _complex(column, dtype, path)
    if pa.types.is_decimal(kind):
        values = _decimals(column, dtype, path)
    else:
        values = arrow_columns.numbers_of(column, arrow_types.dtype_of(kind) or dtype)
    if values.dtype == dtype and isinstance(type_, model.Scalar):
        return values
    valid = arrow_columns.validity_of(column) if column.null_count else None
    if valid is not None:
        if not valid.any():
            return np.full(len(column), "NaT" if dtype.kind in "mM" else 0, dtype)
        # Whatever lies under a null must not fail the conversion.
        values = np.where(valid, values, values[valid.argmax()])
    if dtype.kind in "mM":
        times = _times(values, kind, type_, dtype, path)
        return times if valid is None else np.where(valid, times, np.array("NaT", dtype))
    return _converted(values, type_, dtype, path)


def _converted(
    values: NDArray[Any], type_: Number, dtype: np.dtype[Any], path: Path
) -> NDArray[Any]:
    if values.dtype.kind == "f" and dtype.kind not in "fc":
        raise DataError(f"{path(0)}: expected {type_name(type_)}, got {values.dtype}")
    wrong = []
    if dtype.kind not in "fc" and not np.can_cast(values.dtype, dtype):
        have = np.iinfo(values.dtype)
        low, high = integer_range(dtype)
        if (outside := (values < max(low, have.min)) | (values > min(high, have.max))).any():
            wrong.append(int(outside.argmax()))
    if isinstance(type_, model.Enum) and (at := first_non_member(values, type_)) is not None:
        wrong.append(at)
    if wrong:
        index = min(wrong)
        raise DataError(f"{path(index)}: {values[index]} does not fit {type_name(type_)}")
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)


def first_non_member(values: NDArray[Any], enum: model.Enum) -> int | None:
    """An enum may have values that it does not list: an `IntEnum` any, a `Flag` combinations."""
    if issubclass(enum.cls, int) and not enum.labels:
        return None
    listed = [*dict(enum.labels)] or [member.value for member in enum.cls]
    unlisted = np.flatnonzero(~np.isin(values, listed))
    _, firsts = np.unique(values[unlisted], return_index=True)
    for index in unlisted[np.sort(firsts)]:
        try:
            member_of(enum, int(values[index]))
        except DataError:
            return int(index)
    return None


def _numbered(column: pa.Array, enum: model.Enum, labels: pa.Array, path: Path) -> NDArray[Any]:
    numbers = pc.index_in(column, value_set=labels.cast(column.type))
    if numbers.null_count > column.null_count:
        row = pc.index(pc.and_(numbers.is_null(), column.is_valid()), True).as_py()
        raise DataError(f"{path(row)}: {column[row].as_py()!r} is not a value of {type_name(enum)}")
    return np.asarray(numbers.fill_null(0).to_numpy(), enum.base.dtype)


def _numbered_by_value(column: pa.Array, enum: model.Enum, path: Path) -> NDArray[Any]:
    numbers = np.zeros(len(column), enum.base.dtype)
    is_union = pa.types.is_union(column.type)
    choices, children = arrow_columns.members_of(column) if is_union else (numbers.copy(), [column])
    for choice, child in enumerate(map(arrow_columns.plain, children)):
        rows = np.flatnonzero(choices == choice)
        if is_union and (child.null_count or child.type.num_fields) and len(child):
            row = rows[arrow_columns.validity_of(child).argmin()]
            raise DataError(f"{path(row)}: expected {type_name(enum)}, got {column[row].as_py()}")
        if child.null_count == len(child):
            continue
        found = child.dictionary_encode()
        indices, table = found.indices.fill_null(0).to_numpy(), []
        for index, value in enumerate(found.dictionary.to_pylist()):
            try:
                table.append(fit(enum, value))
            except DataError as error:
                row = rows[pc.index(found.indices, index).as_py()]
                raise DataError(f"{path(row)}: {error}") from None
        numbers[rows] = np.array(table)[indices]
    return numbers


def _complex(column: pa.Array, dtype: np.dtype[Any], path: Path) -> NDArray[Any]:
    values = np.empty(len(column), dtype)
    part = model.Scalar(values.real.dtype)
    for into, parts in zip((values.real, values.imag), column.flatten(), strict=True):
        if arrow_types.dtype_of(parts.type) is None or parts.null_count > column.null_count:
            raise DataError(f"{path(0)}: a complex number's parts must be numbers, and not null")
        into[...] = values_of(parts, part, path)
    return values


def _decimals(column: pa.Array, dtype: np.dtype[Any], path: Path) -> NDArray[Any]:
    """A float takes a decimal's value, and an integer its count of the last digit's unit."""
    if dtype.kind in "fc":
        return arrow_columns.numbers_of(column.cast(pa.float64()), np.dtype(np.float64))
    if (width := column.type.bit_width) <= 64:
        return arrow_columns.numbers_of(column, np.dtype(f"i{width // 8}"))
    words = arrow_columns.numbers_of(column, np.dtype((np.int64, width // 64)))
    beyond = (words[:, 1:] != words[:, :1] >> 63).any(axis=1) & arrow_columns.validity_of(column)
    if beyond.any():
        row = int(beyond.argmax())
        raise DataError(
            f"{path(row)}: {column[row]} does not fit in 64 bits as an integer; use a float, or "
            f"a tuple of {width // 64} cn.u64 for its words"
        )
    return np.ascontiguousarray(words[:, 0])


def _times(
    values: NDArray[Any], kind: pa.DataType, type_: Number, dtype: np.dtype[Any], path: Path
) -> NDArray[Any]:
    unit = dtype if pa.types.is_integer(kind) else arrow_types.unit_of(kind)
    if unit is None or unit.kind != dtype.kind:
        raise DataError(f"{path(0)}: expected {type_name(type_)}, got Arrow's {kind}")
    counts = _converted(values, type_, np.dtype(np.int64), path)
    try:
        return in_unit(dtype, counts.view(unit))
    except DataError as error:
        raise DataError(f"{path(0)} or after: {error}") from None
