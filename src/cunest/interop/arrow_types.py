"""Arrow's types as cunest's, and Arrow's many encodings of a column as its plain one."""

from __future__ import annotations

import dataclasses
import keyword
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cunest.errors import SchemaError

_is = pa.types


def plain(array: pa.Array) -> pa.Array:
    """The same values without extension types, dictionaries, runs or views at the top level."""
    while True:
        kind = array.type
        if isinstance(kind, pa.BaseExtensionType):
            array = array.storage
        elif _is.is_dictionary(kind):
            array = plain(array.dictionary).take(array.indices)
        elif _is.is_run_end_encoded(kind):
            array = pc.run_end_decode(array)
        elif _is.is_string_view(kind):
            array = array.cast(pa.large_string())
        elif _is.is_binary_view(kind) or _is.is_fixed_size_binary(kind):
            array = array.cast(pa.large_binary())
        elif _is.is_map(kind):
            entries = pa.struct([kind.key_field, kind.item_field])
            return array.view(pa.list_(pa.field("entries", entries, nullable=False)))
        else:
            return array


def without_nulls(array: pa.Array) -> pa.Array:
    if not array.null_count:
        return array
    try:
        return array.drop_null()
    except pa.ArrowNotImplementedError:
        # Arrow cannot filter string views, which Polars uses, but it can join slices of them.
        return pa.FixedSizeListArray.from_arrays(array, 1, mask=array.is_null()).flatten()


def dtype_of(kind: pa.DataType) -> np.dtype[Any] | None:
    """How a column of numbers is stored. Dates, times and durations are their integers."""
    if _is.is_boolean(kind):
        return np.dtype(np.bool_)
    if _is.is_unsigned_integer(kind):
        return np.dtype(f"u{kind.bit_width // 8}")
    if _is.is_signed_integer(kind) or (_is.is_temporal(kind) and not _is.is_interval(kind)):
        return np.dtype(f"i{kind.bit_width // 8}")
    return np.dtype(f"f{kind.bit_width // 8}") if _is.is_floating(kind) else None


def is_text(kind: pa.DataType) -> bool:
    return bool(_is.is_string(kind) or _is.is_large_string(kind))


def is_binary(kind: pa.DataType) -> bool:
    return bool(_is.is_binary(kind) or _is.is_large_binary(kind))


def is_list(kind: pa.DataType) -> bool:
    return isinstance(
        kind,
        pa.ListType
        | pa.LargeListType
        | pa.FixedSizeListType
        | pa.ListViewType
        | pa.LargeListViewType,
    )


def numbers_of(array: pa.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A column of numbers without nulls. Only bools, which Arrow keeps as bits, are copied."""
    if dtype == np.bool_:
        return np.asarray(array.to_numpy(zero_copy_only=False))
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def split(array: pa.Array) -> tuple[NDArray[Any], pa.Array]:
    """The offsets and items of a non-empty column of lists or strings, which has no nulls.

    The items are only those of this slice, so they start at the first offset, whatever that is.
    """
    kind = array.type
    if _is.is_list_view(kind) or _is.is_large_list_view(kind) or _is.is_fixed_size_list(kind):
        return offsets_of(pc.list_value_length(array).to_numpy()), array.flatten()
    large = _is.is_large_list(kind) or _is.is_large_string(kind) or _is.is_large_binary(kind)
    dtype = np.dtype(np.int64 if large else np.int32)
    buffers = array.buffers()
    offsets = np.frombuffer(buffers[1], dtype, len(array) + 1, array.offset * dtype.itemsize)
    first, last = int(offsets[0]), int(offsets[-1])
    if is_list(kind):
        return offsets, array.values.slice(first, last - first)
    return offsets, pa.Array.from_buffers(
        pa.uint8(), last - first, [None, buffers[2]], offset=first
    )


def offsets_of(lengths: NDArray[Any]) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def annotation_of(chunks: Sequence[pa.Array], path: str = "", name: str = "Row") -> Any:
    """The annotation of one value of a column, which has at least one chunk.

    A struct becomes a new dataclass, and an optional one if the column has nulls.
    """
    chunks = [plain(chunk) for chunk in chunks]
    kind = chunks[0].type
    if (dtype := dtype_of(kind)) is not None:
        return dtype.type
    if is_text(kind) or is_binary(kind):
        return str if is_text(kind) else bytes
    if is_list(kind):
        item = annotation_of([chunk.flatten() for chunk in chunks], f"{path}[*]", name)
        if _is.is_fixed_size_list(kind) and kind.list_size:
            return tuple[(item,) * kind.list_size]  # type: ignore[misc]
        return sequence_of(item)
    if not _is.is_struct(kind):
        raise SchemaError(
            f"[*]{path}: Arrow's {kind} has no cunest type; cast it, or leave it out of type="
        )
    present = [without_nulls(chunk) for chunk in chunks]
    fields = []
    for index, field in enumerate(kind):
        taken = len(kind.get_all_field_indices(field.name)) > 1
        if taken or not field.name.isidentifier() or keyword.iskeyword(field.name):
            raise SchemaError(
                f"[*]{path}: a field cannot be named after the column {field.name!r}; "
                f"rename it, or leave it out of type="
            )
        column = [chunk.field(index) for chunk in present]
        inner = annotation_of(column, f"{path}.{field.name}", f"{name}_{field.name}")
        fields.append((field.name, inner))
    cls = dataclasses.make_dataclass(name, fields)
    # Nothing can import the class, and this tells a pickled image to rebuild it.
    cls.__module__ = __name__
    return cls | None if any(chunk.null_count for chunk in chunks) else cls


def sequence_of(item: Any) -> Any:
    numeric = isinstance(item, type) and issubclass(item, np.generic)
    return NDArray[item] if numeric else list[item]
