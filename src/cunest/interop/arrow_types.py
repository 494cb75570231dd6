"""Arrow's types as cunest's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cunest.errors import SchemaError
from cunest.interop import arrow_columns as columns
from cunest.schema import model
from cunest.schema.annotations import MAX_NESTING
from cunest.schema.classes import Column, row_struct
from cunest.schema.identifiers import field_name
from cunest.schema.model import Scalar, Type, Union

_is = pa.types

MOST_DIGITS = 18
"""Of a decimal that is one integer. A wider one is its 64-bit words, the lowest first."""

WORD = Scalar(np.dtype(np.uint64))
INTERVAL = np.dtype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])


def dtype_of(kind: pa.DataType) -> np.dtype[Any] | None:
    """How a column of numbers is stored. Dates, times and durations are their integers."""
    if _is.is_boolean(kind):
        return np.dtype(np.bool_)
    if _is.is_unsigned_integer(kind):
        return np.dtype(f"u{kind.bit_width // 8}")
    if _is.is_signed_integer(kind) or (_is.is_temporal(kind) and not _is.is_interval(kind)):
        return np.dtype(f"i{kind.bit_width // 8}")
    return np.dtype(f"f{kind.bit_width // 8}") if _is.is_floating(kind) else None


def unit_of(kind: pa.DataType) -> np.dtype[Any] | None:
    """NumPy's dtype for the integers of a date, a time or a duration."""
    if _is.is_date(kind):
        return np.dtype("M8[D]" if _is.is_date32(kind) else "M8[ms]")
    if _is.is_timestamp(kind):
        return np.dtype(f"M8[{kind.unit}]")
    return np.dtype(f"m8[{kind.unit}]") if _is.is_duration(kind) or _is.is_time(kind) else None


def is_wide(kind: pa.DataType) -> bool:
    return bool(_is.is_decimal(kind) and kind.precision > MOST_DIGITS)


def as_parts(array: pa.Array) -> pa.Array:
    """A decimal as a list of its words, and an interval as a struct. It has no nulls."""
    if _is.is_interval(array.type):
        rows = columns.numbers_of(array, INTERVAL)
        names = list(INTERVAL.names or ())
        return pa.StructArray.from_arrays([pa.array(rows[name]) for name in names], names)
    words = array.type.bit_width // 64
    rows = columns.numbers_of(array, np.dtype((WORD.dtype, words)))
    return pa.FixedSizeListArray.from_arrays(pa.array(rows.reshape(-1)), words)


def item_type(
    chunks: Sequence[pa.Array], path: str = "", name: str = "Row", depth: int = 0
) -> Type:
    """The type of one value of a column, which has at least one chunk.

    It is optional if a value is null, apart from those under a null further up.
    """
    if depth > MAX_NESTING:
        raise SchemaError(f"[*]{path}: types may nest at most {MAX_NESTING} deep; flatten it")
    if (dtype := dtype_of(chunks[0].type)) is not None:
        return _or_none(Scalar(dtype), any(chunk.null_count for chunk in chunks))
    kind = columns.plain_type(chunks[0].type)
    if not kind.num_fields and not _is.is_struct(kind):
        # No column of leaves is decoded for its type.
        nullable = _is.is_null(kind) or any(map(columns.has_nulls, chunks))
        return _or_none(_leaf(kind, path), nullable)
    chunks = [columns.plain(chunk) for chunk in chunks]
    kind, nullable = chunks[0].type, any(chunk.null_count for chunk in chunks)
    if _is.is_union(kind):
        members = zip(kind, *(columns.members_of(chunk)[1] for chunk in chunks), strict=True)
        return Union(
            tuple(
                item_type(
                    parts, f"{path}.{field.name}", f"{name}_{field_name(field.name)}", depth + 1
                )
                for field, *parts in members
            )
        )
    present = [
        columns.without_nulls(chunk) if _may_hide_nulls(chunk) else chunk for chunk in chunks
    ]
    if columns.is_list(kind):
        item = item_type(list(map(columns.items_of, present)), f"{path}[*]", name, depth + 1)
        if _is.is_fixed_size_list(kind) and kind.list_size:
            return _or_none(model.FixedArray(item, kind.list_size), nullable)
        return _or_none(sequence_of(item), nullable)
    fields = []
    for index, field in enumerate(kind):
        column = [chunk.field(index) for chunk in present]
        inner = (f"{path}.{field.name}", f"{name}_{field_name(field.name)}", depth + 1)
        fields.append(Column(field.name, item_type(column, *inner)))
    struct = row_struct(name, tuple(fields), False)
    return model.Pointer(struct) if nullable else struct


def sequence_of(item: Type) -> model.Vector:
    return model.Vector(item, as_array=isinstance(item, Scalar))


def _or_none(type: Type, nullable: bool) -> Type:
    return Union((type,), True) if nullable else type


def _may_hide_nulls(array: pa.Array) -> bool:
    """Whether there may be values under its nulls, which must not make their type optional."""
    if not array.null_count:
        return False
    if _is.is_list(array.type) or _is.is_large_list(array.type):
        items = array.values
        if _is.is_primitive(items.type) and not items.null_count:
            return False
    return not columns.nulls_are_empty(array)


def _leaf(kind: pa.DataType, path: str) -> Type:
    if (dtype := dtype_of(kind)) is not None:
        return Scalar(dtype)
    if columns.is_text(kind) or columns.is_binary(kind):
        return model.String(columns.is_binary(kind))
    if _is.is_null(kind):
        return Scalar(np.dtype(np.bool_))
    if is_wide(kind):
        return model.FixedArray(WORD, kind.bit_width // 64)
    if _is.is_decimal(kind):
        return Scalar(np.dtype(np.int32 if kind.bit_width == 32 else np.int64))
    if kind == pa.month_day_nano_interval():
        parts = (Column(name, Scalar(INTERVAL[name])) for name in INTERVAL.names or ())
        return row_struct("Interval", tuple(parts), False)
    raise SchemaError(
        f"[*]{path}: Arrow's {kind} has no cunest type; cast it, or leave it out of type="
    )
