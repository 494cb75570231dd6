"""From a nest to Arrow columns, with no Python object for any row.

Kernels gather each level of the type into one run of scratch memory, and its columns are copied
from there into Arrow's own buffers.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cunest.errors import DataError, SchemaError
from cunest.interop.arrow_columns import offsets_of
from cunest.interop.rows import Row, RowReader, format_of, item_of, move
from cunest.interop.workspace import Slots, Workspace
from cunest.schema import model
from cunest.schema.names import type_name

_MOST_SMALL_OFFSETS = 2**31 - 1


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
                case model.Scalar():
                    return self._numbers(slots, count, type_.dtype)
                case model.Enum():
                    return self._numbers(slots, count, type_.base.dtype)
                case model.Struct():
                    return self._structs(slots, count, type_, path)
                case model.FixedArray():
                    return self._tuples(slots, count, type_, path)
                case model.NdArray():
                    return self._arrays(slots, count, type_, path)
                case model.String():
                    return self._strings(slots, count, type_, path)
                case model.Pointer():
                    return self._optionals(slots, count, type_, path)
            assert isinstance(type_, model.Vector | model.Bag)
            return _lists(*self.rows(slots, count, type_, f"{path}[*]"))

    def rows(self, slots: Slots, count: int, row: Row, path: str) -> tuple[pa.Array, pa.Array]:
        """The offsets, of 32 bits where those are enough, and the items."""
        work, form, item = self._work, format_of(row), item_of(row)
        offsets = work.scratch(8 * (count + 1))
        measured = self._reader.measure(offsets, slots, count, form)
        total = measured.items
        column = work.scratch(total * item.size)
        move(work, measured._replace(address=column), gather=True)
        width = np.dtype(np.int32 if total <= _MOST_SMALL_OFFSETS else np.int64)
        items = self.column(Slots(column, item.size), total, item, path)
        return self._numbers(Slots(offsets, 8), count + 1, width), items

    def _packed(self, slots: Slots, count: int, nbytes: int) -> int:
        if slots.stride == nbytes:
            return slots.base
        address = self._work.scratch(count * nbytes)
        self._work.copy(Slots(address, nbytes), slots, count, nbytes)
        return address

    def _numbers(self, slots: Slots, count: int, dtype: np.dtype[Any]) -> pa.Array:
        buffer = pa.allocate_buffer(count * dtype.itemsize)
        if count:
            source = self._packed(slots, count, dtype.itemsize)
            self._work.device.receive(np.frombuffer(buffer, np.uint8), source, self._work.stream)
        if dtype == np.bool_:
            buffer = pa.py_buffer(np.packbits(np.frombuffer(buffer, np.uint8), bitorder="little"))
        return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), count, [None, buffer])

    def _structs(self, slots: Slots, count: int, struct: model.Struct, path: str) -> pa.Array:
        columns = {
            field.name: self.column(
                slots.shifted(field.offset), count, field.type, f"{path}.{field.name}"
            )
            for field in struct.fields
        }
        kind = pa.struct([(name, column.type) for name, column in columns.items()])
        return pa.Array.from_buffers(kind, count, [None], children=list(columns.values()))

    def _tuples(self, slots: Slots, count: int, array: model.FixedArray, path: str) -> pa.Array:
        packed = Slots(self._packed(slots, count, array.size), array.item.size)
        items = self.column(packed, count * array.length, array.item, f"{path}[*]")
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
                len(values), _MOST_SMALL_OFFSETS
            ):
                raise DataError(f"{path}: an array without elements has too many rows for Arrow")
            levels.append(offsets_of(np.repeat(shape, counts)))
            counts *= shape
        for offsets in reversed(levels):
            small = offsets[-1] <= _MOST_SMALL_OFFSETS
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

    def _optionals(self, slots: Slots, count: int, pointer: model.Pointer, path: str) -> pa.Array:
        offsets, targets = self.rows(slots, count, pointer, path)
        if len(targets) == count:
            return targets
        starts = offsets.to_numpy()
        return targets.take(pa.array(starts[:-1], mask=starts[:-1] == starts[1:]))


def _lists(offsets: pa.Array, items: pa.Array) -> pa.Array:
    kind = pa.list_(items.type) if offsets.type == pa.int32() else pa.large_list(items.type)
    return pa.Array.from_buffers(kind, len(offsets) - 1, offsets.buffers(), children=[items])
