"""Arrow's types as cunest's."""

from __future__ import annotations

import dataclasses
import functools
import keyword
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cunest.errors import SchemaError
from cunest.interop import arrow_columns as columns

_is = pa.types


def dtype_of(kind: pa.DataType) -> np.dtype[Any] | None:
    """How a column of numbers is stored. Dates, times and durations are their integers."""
    if _is.is_boolean(kind):
        return np.dtype(np.bool_)
    if _is.is_unsigned_integer(kind):
        return np.dtype(f"u{kind.bit_width // 8}")
    if _is.is_signed_integer(kind) or (_is.is_temporal(kind) and not _is.is_interval(kind)):
        return np.dtype(f"i{kind.bit_width // 8}")
    return np.dtype(f"f{kind.bit_width // 8}") if _is.is_floating(kind) else None


def annotation_of(chunks: Sequence[pa.Array], path: str = "", name: str = "Row") -> Any:
    """The annotation of one value of a column, which has at least one chunk.

    A struct becomes a dataclass, and an optional one if the column has nulls.
    """
    if (dtype := dtype_of(chunks[0].type)) is not None:
        return dtype.type
    # Only a struct's nulls depend on the values, so no other column is decoded for its type.
    blank = columns.empty(chunks[0].type)
    chunks = [columns.plain(chunk) for chunk in (chunks if _has_structs(blank.type) else [blank])]
    kind = chunks[0].type
    if (dtype := dtype_of(kind)) is not None:
        return dtype.type
    if columns.is_text(kind) or columns.is_binary(kind):
        return str if columns.is_text(kind) else bytes
    if columns.is_list(kind):
        item = annotation_of([columns.items_of(chunk) for chunk in chunks], f"{path}[*]", name)
        if _is.is_fixed_size_list(kind) and kind.list_size:
            return tuple[(item,) * kind.list_size]  # type: ignore[misc]
        return sequence_of(item)
    if not _is.is_struct(kind):
        raise SchemaError(
            f"[*]{path}: Arrow's {kind} has no cunest type; cast it, or leave it out of type="
        )
    present = [columns.without_nulls(chunk) for chunk in chunks]
    fields = []
    for index, field in enumerate(kind):
        taken = len(kind.get_all_field_indices(field.name)) > 1
        if taken or not _can_name_a_field(field.name):
            raise SchemaError(
                f"[*]{path}: a field cannot be named after the column {field.name!r}; "
                f"rename it, or leave it out of type="
            )
        column = [chunk.field(index) for chunk in present]
        inner = annotation_of(column, f"{path}.{field.name}", f"{name}_{field.name}")
        fields.append((field.name, inner))
    try:
        cls = _dataclass(name, tuple(fields))
    except (SyntaxError, TypeError, ValueError) as error:
        own = [field for field, _ in fields if hasattr(type, field) or field == "__debug__"]
        raise SchemaError(
            f"[*]{path}: Python has its own use for the column names {own}; "
            f"rename them, or leave them out of type="
        ) from error
    return cls | None if any(chunk.null_count for chunk in chunks) else cls


@functools.lru_cache(maxsize=256)
def _dataclass(name: str, fields: tuple[tuple[str, Any], ...]) -> type:
    """Making a class, and its layout, costs more than uploading a short table of many columns."""
    cls = dataclasses.make_dataclass(name, fields)
    # Nothing can import the class, and this tells a pickled image to rebuild it.
    cls.__module__ = __name__
    return cls


def _has_structs(kind: pa.DataType) -> bool:
    return _has_structs(kind.value_type) if columns.is_list(kind) else bool(_is.is_struct(kind))


def _can_name_a_field(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def sequence_of(item: Any) -> Any:
    numeric = isinstance(item, type) and issubclass(item, np.generic)
    return NDArray[item] if numeric else list[item]
