"""From a nest to Arrow columns, with no Python object for any row.

Kernels gather each level of the type into one run of scratch memory, and its columns are copied
from there into Arrow's own buffers.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cunest.errors import DataError, SchemaError
from cunest.interop import arrow_columns
from cunest.interop.arrow_columns import dense_union, offsets_of, packed
from cunest.interop.arrow_numbers import first_non_member, is_mixed, labels_of, mixed_labels
from cunest.interop.map_rows import gather_entries
from cunest.interop.rows import BadRow, Row, RowReader, format_of, item_of
from cunest.interop.workspace import Slots, Workspace
from cunest.schema import model
from cunest.schema.names import type_name
from cunest.schema.walk import children, pointee, stored_dtype
from cunest.transfer.numeric import in_unit


def check_fits(type_: model.Type, path: str = "", above: tuple[model.Struct, ...] = ()) -> None:
    """Raise a `SchemaError` for a type that Arrow cannot hold."""
    match type_:
        case model.Struct() if type_ in above:
            raise SchemaError(
                f"{path}: {type_.name} holds itself, and Arrow has no recursive types; "
                f"use to_host() or pickle"
            )
        case model.Struct():
            for field in type_.fields:
                check_fits(field.type, f"{path}.{field.name}", (*above, type_))
        case model.Vector() | model.Bag() | model.FixedArray():
            check_fits(type_.item, f"{path}[*]", above)
        case model.Tuple() | model.Union() | model.Map():
            for child in children(type_):
                check_fits(child, path, above)
        case model.Pointer(extent="one"):
            check_fits(type_.target, path, above)
        case model.Pointer() | model.Span() | model.Opaque():
            raise SchemaError(
                f"{path}: {type_name(type_)} cannot be written to Arrow; use to_host()"
            )


class Collector:
    """Each method gives a column with one value for each slot."""

    def __init__(self, work: Workspace, reader: RowReader) -> None:
        self._work = work
        self._reader = reader

    def column(self, slots: Slots, count: int, type_: model.Type, path: str) -> pa.Array:
        with self._work.scope():
            match type_:
                case model.Scalar() | model.Enum():
                    return _typed_column(
                        self._values(slots, count, stored_dtype(type_)), None, type_, path
                    )
                case model.Union():
                    return self._unions(slots, count, type_, path)
                case model.Struct() | model.Tuple():
                    return self._structs(slots, count, type_, path)
                case model.FixedArray():
                    return self._tuples(slots, count, type_, path)
                case model.NdArray():
                    return self._arrays(slots, count, type_, path)
                case model.String():
                    return self._strings(slots, count, type_, path)
                case model.Map():
                    return self._maps(slots, count, type_, path)
                case model.Pointer():
                    return self._pointers(slots, count, type_, path)
            assert isinstance(type_, model.Vector | model.Bag)
            return _lists(*self.rows(slots, count, type_, f"{path}[*]"))

    def rows(self, slots: Slots, count: int, row: Row, path: str) -> tuple[pa.Array, pa.Array]:
        """The offsets, of 32 bits where those are enough, and the items."""
        column, item = self._reader.gather(slots, count, format_of(row)), item_of(row)
        total = column.items
        width = np.dtype(np.int32 if total <= arrow_columns.MOST_SMALL_OFFSETS else np.int64)
        items = self.column(Slots(column.address, item.size), total, item, path)
        return self._numbers(Slots(column.offsets, 8), count + 1, width), items

    def _numbers(self, slots: Slots, count: int, dtype: np.dtype[Any]) -> pa.Array:
        return _array_of(self._values(slots, count, dtype), None)

    def _values(self, slots: Slots, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        buffer = pa.allocate_buffer(count * dtype.itemsize)
        if count:
            source = self._work.packed(slots, count, dtype.itemsize)
            self._work.device.receive(np.frombuffer(buffer, np.uint8), source, self._work.stream)
        return np.frombuffer(buffer, dtype)

    def _structs(
        self, slots: Slots, count: int, struct: model.Struct | model.Tuple, path: str
    ) -> pa.Array:
        columns = [
            self.column(slots.shifted(field.offset), count, field.type, f"{path}.{field.name}")
            for field in struct.fields
        ]
        kind = pa.struct(
            [(f.key, each.type) for f, each in zip(struct.fields, columns, strict=True)]
        )
        return pa.Array.from_buffers(kind, count, [None], children=columns)

    def _unions(self, slots: Slots, count: int, union: model.Union, path: str) -> pa.Array:
        """An optional is its member with nulls. Any other is a dense union, where None is first."""
        work, (member, *others) = self._work, union.members
        tags = self._values(slots.shifted(union.tag_offset), count, np.dtype(np.uint8))
        if tags.max(initial=0) >= len(union.members) + union.nullable:
            raise BadRow(int(tags.argmax()))
        if union.nullable and not others:
            if isinstance(member, model.Scalar | model.Enum):
                return _typed_column(
                    self._values(slots, count, stored_dtype(member)), tags, member, path
                )
            if isinstance(member, model.String | model.Vector | model.Bag):
                # None is zero bytes there, which are an empty row.
                return _with_nulls(self.column(slots, count, member, path), tags)
        members = [pa.nulls(count - int(np.count_nonzero(tags)))] * union.nullable
        for tag, member in enumerate(union.members, union.nullable):
            rows = np.flatnonzero(tags == tag)
            with work.scope():
                numbers, column = work.sent(rows), work.scratch(len(rows) * member.size)
                work.gather(Slots(column, member.size), slots, numbers, len(rows), member.size)
                members.append(self.column(Slots(column, member.size), len(rows), member, path))
        if union.nullable and not others:
            return members[1].take(pa.array(offsets_of(tags)[:-1], mask=tags == 0))
        targets = map(pointee, union.members)
        return dense_union([*["None"] * union.nullable, *map(type_name, targets)], tags, members)

    def _maps(self, slots: Slots, count: int, type_: model.Map, path: str) -> pa.Array:
        """A set is a list. So is a map that Arrow's cannot hold, with its entries as structs."""
        starts, entries = gather_entries(self._work, self._reader.nest, slots, count, type_)
        total = int(starts[-1])
        is_small = total <= arrow_columns.MOST_SMALL_OFFSETS
        offsets = pa.array(starts.astype(np.int32) if is_small else starts)
        keys, *values = (
            self.column(entries.shifted(field.offset), total, field.type, f"{path}[*]")
            for field in type_.item.fields
        )
        if not values:
            return _lists(offsets, keys)
        if is_small and not keys.null_count:
            return pa.MapArray.from_arrays(offsets, keys, *values)
        return _lists(offsets, pa.StructArray.from_arrays([keys, *values], ["key", "value"]))

    def _tuples(self, slots: Slots, count: int, array: model.FixedArray, path: str) -> pa.Array:
        column = Slots(self._work.packed(slots, count, array.size), array.item.size)
        items = self.column(column, count * array.length, array.item, f"{path}[*]")
        return pa.Array.from_buffers(
            pa.list_(items.type, array.length), count, [None], children=[items]
        )

    def _arrays(self, slots: Slots, count: int, array: model.NdArray, path: str) -> pa.Array:
        _, values = self.rows(slots, count, array, path)
        levels: list[NDArray[np.int64]] = []
        counts = np.ones(count, np.int64)
        for axis in range(array.ndim):
            shape = self._numbers(slots.shifted(8 + 8 * axis), count, np.dtype(np.int64)).to_numpy()
            if (shape.astype(np.uint64) * counts.astype(np.float64)).sum() > max(
                len(values), arrow_columns.MOST_SMALL_OFFSETS
            ):
                raise DataError(f"{path}: an array without elements has too many rows for Arrow")
            levels.append(offsets_of(np.repeat(shape, counts)))
            counts *= shape
        for offsets in reversed(levels):
            small = offsets[-1] <= arrow_columns.MOST_SMALL_OFFSETS
            values = _lists(pa.array(offsets.astype(np.int32) if small else offsets), values)
        return values

    def _strings(self, slots: Slots, count: int, string: model.String, path: str) -> pa.Array:
        offsets, data = self.rows(slots, count, string, path)
        if offsets.type == pa.int32():
            kind = pa.binary() if string.binary else pa.string()
        else:
            kind = pa.large_binary() if string.binary else pa.large_string()
        strings = pa.Array.from_buffers(
            kind, count, [None, offsets.buffers()[1], data.buffers()[1]]
        )
        if not string.binary:
            try:
                strings.validate(full=True)
            except pa.ArrowInvalid as error:
                raise DataError(f"{path}: {error}; declare the field as bytes") from error
        return strings

    def _pointers(self, slots: Slots, count: int, pointer: model.Pointer, path: str) -> pa.Array:
        offsets, targets = self.rows(slots, count, pointer, path)
        if len(targets) == count:
            return targets
        starts = offsets.to_numpy()
        return targets.take(pa.array(starts[:-1], mask=starts[:-1] == starts[1:]))


def of_numbers(values: NDArray[Any], item: model.Scalar | model.Enum, path: str) -> pa.Array:
    """Each further dimension is a list of fixed size."""
    column = _typed_column(values.reshape(-1), None, item, path)
    for length in reversed(values.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, length)
    return column


def _array_of(values: NDArray[Any], valid: NDArray[Any] | None) -> pa.Array:
    is_bool = values.dtype == np.bool_
    data = packed(values.view(np.uint8)) if is_bool else pa.py_buffer(values.view(np.uint8))
    buffers = [None if valid is None else packed(valid), data]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _with_nulls(array: pa.Array, valid: NDArray[Any]) -> pa.Array:
    """For new lists or strings."""
    buffers = [packed(valid), *array.buffers()[1 : array.type.num_buffers]]
    items = [array.values] if array.type.num_fields else None
    return pa.Array.from_buffers(array.type, len(array), buffers, children=items)


def _typed_column(
    values: NDArray[Any], valid: NDArray[Any] | None, type_: model.Scalar | model.Enum, path: str
) -> pa.Array:
    """Labels are a dictionary, and a complex number is a struct. NaT is a null."""
    absent = None if valid is None else valid == 0
    if isinstance(type_, model.Enum) and (is_mixed(type_) or labels_of(type_) is not None):
        used = values if absent is None else values[~absent]
        if (index := first_non_member(used, type_)) is not None:
            raise DataError(
                f"{path}: {used[index]} is not the number of a value of {type_name(type_)}"
            )
        if (labels := labels_of(type_)) is None:
            return mixed_labels(type_).take(_array_of(values, valid))
        numbered = pa.DictionaryArray.from_arrays(_array_of(values, valid), labels, safe=False)
        return numbered.dictionary_decode() if labels.type == pa.bool_() else numbered
    if values.dtype.kind == "c":
        parts = [pa.array(part, mask=absent) for part in (values.real, values.imag)]
        mask = None if absent is None else pa.array(absent)
        return pa.StructArray.from_arrays(parts, ["real", "imag"], mask=mask)
    if values.dtype.kind not in "mM":
        return _array_of(values, valid)
    absent = np.isnat(values) if absent is None else absent | np.isnat(values)
    times = np.where(absent, np.array("NaT", values.dtype), values)
    unit, step = np.datetime_data(values.dtype)
    try:
        if values.dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
            days = in_unit(np.dtype("M8[D]"), times).view(np.int64)
            return pa.array(days, mask=absent).cast(pa.int32()).view(pa.date32())
        if step != 1 or unit not in ("s", "ms", "us", "ns"):
            unit = unit if unit in ("ms", "us") else "ns" if unit[1:] == "s" else "s"
            times = in_unit(np.dtype(f"{values.dtype.kind}8[{unit}]"), times)
    except (DataError, pa.ArrowInvalid) as error:
        raise DataError(f"{path}: Arrow has no such unit, and {error}; use to_host()") from None
    return _array_of(times, ~absent if absent.any() else None)


def _lists(offsets: pa.Array, items: pa.Array) -> pa.Array:
    kind = pa.list_(items.type) if offsets.type == pa.int32() else pa.large_list(items.type)
    return pa.Array.from_buffers(kind, len(offsets) - 1, offsets.buffers(), children=[items])
