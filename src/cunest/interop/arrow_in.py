"""From Arrow columns to a nest, with no Python object for any row.

Each level of the type is built in scratch memory, one column at a time, and then cut into rows.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cunest._native import Nest
from cunest.errors import DataError, SchemaError
from cunest.interop import arrow_columns, arrow_sources, arrow_types
from cunest.interop.arrow_numbers import converted
from cunest.interop.rows import BadRow, Row, RowWriter, format_of, item_of
from cunest.interop.workspace import Slots, Workspace
from cunest.schema import model
from cunest.schema.annotations import type_of
from cunest.schema.names import type_name
from cunest.schema.walk import never_zero
from cunest.transfer.new_nest import place

Chunks: TypeAlias = Sequence[pa.Array]
Path: TypeAlias = Callable[[int], str]
"""The path of a column's nth value. It is worked out only for an error."""

# Each chunk of each column costs a few launches, so shorter ones are joined on the host first.
_FEWEST_ROWS_IN_CHUNK = 4096
# For the same reason, a short table of many columns has those of one type read as one.
_FEWEST_FIELDS_TO_JOIN = 32
_MOST_BYTES_TO_JOIN = 32 << 20


def chunks_of(source: Any) -> Chunks:
    """At least one chunk. A table or a record batch gives structs."""
    column = arrow_sources.column_of(source)
    # pyarrow imports an empty slice with buffers too short for its offset, and then refuses them.
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    for chunk in chunks:
        chunk.validate()
    return _joined(chunks) or [arrow_columns.empty(column.type)]


def _joined(chunks: Chunks) -> Chunks:
    if len(chunks) > 1 and sum(map(len, chunks)) < _FEWEST_ROWS_IN_CHUNK * len(chunks):
        with suppress(pa.ArrowException):
            return [pa.concat_arrays(chunks)]
    return chunks


def root_type(chunks: Chunks, annotation: object) -> model.Vector | model.Bag:
    if annotation is None:
        annotation = arrow_types.sequence_of(arrow_types.annotation_of(chunks))
    root = type_of(annotation)
    if not isinstance(root, model.Vector | model.Bag):
        name = type_name(root)
        raise DataError(f"Arrow data is a list of rows, not a {name}; pass type=list[{name}]")
    return root


def upload(nest: Nest, chunks: Chunks, root: model.Vector | model.Bag, stream: int) -> int:
    """Copy the rows into `nest`, wait for that, and return the root's address."""
    (address,) = place(nest, [root.size], stream)
    nest.device.zero(address, root.size, stream)
    offsets = np.array([0, sum(map(len, chunks))])
    with Workspace(nest.device, stream) as work:
        filler = _Filler(work, RowWriter(work, nest))
        filler.rows(Slots(address, root.size), root, [offsets], chunks, lambda _: "")
    return address


class _Filler:
    """Each method fills zeroed slots, one for each value of the column."""

    def __init__(self, work: Workspace, writer: RowWriter) -> None:
        self._work = work
        self._writer = writer

    def fill(self, slots: Slots, type_: model.Type, chunks: Chunks, path: Path) -> None:
        chunks = [arrow_columns.plain(chunk) for chunk in chunks if len(chunk)]
        if not chunks:
            return
        if not (isinstance(type_, model.Pointer) and type_.nullable):
            _refuse_nulls(type_, chunks, path)
        kind = chunks[0].type
        with self._work.scope():
            match type_:
                case model.Scalar() | model.Enum() if arrow_types.dtype_of(kind) is not None:
                    self._numbers(slots, type_, chunks, path)
                case model.Struct() if pa.types.is_struct(kind):
                    self._struct(slots, type_, chunks, path)
                case model.Pointer(extent="one"):
                    self._pointers(slots, type_, chunks, path)
                case model.String() | model.Vector() | model.Bag() if _holds_rows(type_, kind):
                    offsets, items = zip(*map(arrow_columns.split, chunks), strict=True)
                    self.rows(slots, type_, offsets, items, path)
                case model.FixedArray() if arrow_columns.is_list(kind):
                    self._tuples(slots, type_, chunks, path)
                case model.NdArray() if arrow_columns.is_list(kind):
                    self._arrays(slots, type_, chunks, path)
                case model.Pointer() | model.Span() | model.Opaque():
                    raise SchemaError(f"{path(0)}: {type_name(type_)} cannot be read from Arrow")
                case _:
                    raise DataError(f"{path(0)}: expected {type_name(type_)}, got Arrow's {kind}")

    def rows(
        self,
        slots: Slots,
        row: Row,
        offsets: Sequence[NDArray[Any]],
        items: Chunks,
        path: Path,
        item_path: Path | None = None,
    ) -> None:
        """Each part of `offsets` may start anywhere. `items` are just those that they cover."""
        work, form, item = self._work, format_of(row), item_of(row)
        rows, total = sum(len(part) - 1 for part in offsets), sum(map(len, items))
        plain_numbers = isinstance(item, model.Scalar)
        column = (work.scratch if plain_numbers else work.zeros)(total * item.size)
        self.fill(Slots(column, item.size), item, items, item_path or _within(path, offsets))
        wide = target = work.scratch(8 * (rows + 1))
        before = 0
        for part in offsets:
            with work.scope():
                shift = before - int(part[0])
                work.widen_offsets(target, self._sent(part), len(part), part.dtype, shift)
            target += 8 * (len(part) - 1)
            before += int(part[-1]) - int(part[0])
        try:
            self._writer.write(slots, rows, form, wide, column, total)
        except BadRow as bad:
            raise DataError(f"{path(bad.row)}: the Arrow offsets are out of order") from None

    def _sent(self, values: NDArray[Any]) -> int:
        address = self._work.scratch(values.nbytes)
        self._work.device.send(address, values, self._work.stream)
        return address

    def _store(self, slots: Slots, values: NDArray[Any]) -> None:
        if slots.stride == values.itemsize:
            self._work.device.send(slots.base, values, self._work.stream)
            return
        with self._work.scope():
            source = Slots(self._sent(values), values.itemsize)
            self._work.copy(slots, source, len(values), values.itemsize)

    def _numbers(
        self, slots: Slots, type_: model.Scalar | model.Enum, chunks: Chunks, path: Path
    ) -> None:
        dtype = arrow_types.dtype_of(chunks[0].type)
        assert dtype is not None
        before = 0
        for chunk in chunks:
            values = converted(arrow_columns.numbers_of(chunk, dtype), type_, path, before)
            self._store(slots.shifted(before * slots.stride), values)
            before += len(chunk)

    def _struct(self, slots: Slots, struct: model.Struct, chunks: Chunks, path: Path) -> None:
        rows = sum(map(len, chunks))
        if (
            len(struct.fields) >= _FEWEST_FIELDS_TO_JOIN
            and rows < _FEWEST_ROWS_IN_CHUNK
            and rows * struct.size <= _MOST_BYTES_TO_JOIN
        ):
            return self._wide_struct(slots, struct, chunks, path)
        for field in struct.fields:
            column = _column_for(struct, field, chunks, path)
            self.fill(slots.shifted(field.offset), field.type, column, _of([field], rows, path))

    def _wide_struct(self, slots: Slots, struct: model.Struct, chunks: Chunks, path: Path) -> None:
        """The host deals the values out to their fields: nothing points to a value's own bytes."""
        work, rows = self._work, sum(map(len, chunks))
        groups: dict[tuple[model.Type, pa.DataType], list[tuple[model.Field, Chunks]]] = {}
        for field in struct.fields:
            if column := _column_for(struct, field, chunks, path):
                # An extension type has no hash, but a list of it has.
                key = (field.type, pa.list_(column[0].type))
                groups.setdefault(key, []).append((field, column))
        records = np.zeros((rows, struct.size), np.uint8)
        for (type_, _), members in groups.items():
            fields = [field for field, _ in members]
            joined = _joined([chunk for _, column in members for chunk in column])
            values = np.empty((len(fields), rows, type_.size), np.uint8)
            with work.scope():
                scratch = work.zeros(values.nbytes)
                self.fill(Slots(scratch, type_.size), type_, joined, _of(fields, rows, path))
                work.device.receive(values.reshape(-1), scratch, work.stream)
            for field, part in zip(fields, values, strict=True):
                records[:, field.offset : field.offset + type_.size] = part
        work.copy(slots, Slots(self._sent(records.reshape(-1)), struct.size), rows, struct.size)

    def _pointers(self, slots: Slots, pointer: model.Pointer, chunks: Chunks, path: Path) -> None:
        """A pointer is a row of one object, or of none."""
        present = np.concatenate([arrow_columns.validity_of(chunk) for chunk in chunks])
        items = [arrow_columns.without_nulls(chunk) for chunk in chunks]

        def target_path(n: int) -> str:
            return path(int(np.flatnonzero(present)[n]))

        self.rows(slots, pointer, [arrow_columns.offsets_of(present)], items, path, target_path)

    def _tuples(self, slots: Slots, array: model.FixedArray, chunks: Chunks, path: Path) -> None:
        lengths = _lengths(chunks)
        if (wrong := np.flatnonzero(lengths != array.length)).size:
            row = int(wrong[0])
            raise DataError(f"{path(row)}: expected {array.length} items, got {lengths[row]}")
        column = self._work.zeros(len(lengths) * array.size)
        self.fill(
            Slots(column, array.item.size),
            array.item,
            [arrow_columns.items_of(chunk) for chunk in chunks],
            lambda n: f"{path(n // array.length)}[{n % array.length}]",
        )
        self._work.copy(slots, Slots(column, array.size), len(lengths), array.size)

    def _arrays(self, slots: Slots, array: model.NdArray, chunks: Chunks, path: Path) -> None:
        """Lists nested `ndim` deep, of one length at each depth within a row."""
        counts = np.ones(sum(map(len, chunks)), np.int64)
        for axis in range(array.ndim):
            starts = arrow_columns.offsets_of(counts)
            owners = np.repeat(np.arange(len(counts)), counts)
            shape = np.zeros(len(counts), np.int64)
            if owners.size:
                if not arrow_columns.is_list(chunks[0].type):
                    raise DataError(f"{path(0)}: expected {array.ndim} dimensions, got {axis}")
                lengths = _lengths(chunks)
                shape[counts > 0] = lengths[starts[:-1][counts > 0]]
                if (wrong := np.flatnonzero((lengths < 0) | (lengths != shape[owners]))).size:
                    row = int(owners[wrong[0]])
                    raise DataError(f"{path(row)}: axis {axis} is ragged or has nulls")
                chunks = [arrow_columns.plain(arrow_columns.items_of(chunk)) for chunk in chunks]
            self._store(slots.shifted(8 + 8 * axis), shape)
            counts *= shape
        self.rows(slots, array, [arrow_columns.offsets_of(counts)], chunks, path)


def _column_for(struct: model.Struct, field: model.Field, chunks: Chunks, path: Path) -> Chunks:
    indices = chunks[0].type.get_all_field_indices(field.name)
    if len(indices) == 1:
        return [chunk.field(indices[0]) for chunk in chunks]
    rows = sum(map(len, chunks))
    inner = _of([field], rows, path)
    if indices:
        raise DataError(f"{inner(0)}: the Arrow data has {len(indices)} columns of this name")
    return _default_column(struct, field, rows, inner)


def _of(fields: Sequence[model.Field], rows: int, path: Path) -> Path:
    """For the columns of `fields`, one after another."""
    return lambda n: f"{path(n % rows)}.{fields[n // rows].name}"


def _holds_rows(row: Row, kind: pa.DataType) -> bool:
    if not isinstance(row, model.String):
        return arrow_columns.is_list(kind)
    return arrow_columns.is_binary(kind) if row.binary else arrow_columns.is_text(kind)


def _lengths(chunks: Chunks) -> NDArray[np.int64]:
    return np.concatenate([arrow_columns.lengths_of(chunk) for chunk in chunks])


def _within(path: Path, offsets: Sequence[NDArray[Any]]) -> Path:
    def item_path(n: int) -> str:
        starts = arrow_columns.offsets_of(np.concatenate([np.diff(part) for part in offsets]))
        row = int(np.searchsorted(starts, n, side="right")) - 1
        return f"{path(row)}[{n - starts[row]}]"

    return item_path


def _refuse_nulls(type_: model.Type, chunks: Chunks, path: Path) -> None:
    before = 0
    for chunk in chunks:
        if chunk.null_count:
            row = before + int(arrow_columns.validity_of(chunk).argmin())
            raise DataError(
                f"{path(row)}: expected {type_name(type_)}, got null; fill or drop the nulls first"
            )
        before += len(chunk)


def _default_column(struct: model.Struct, field: model.Field, rows: int, path: Path) -> Chunks:
    """The field's default for each row, or no chunk where that is zero bytes."""
    declared = struct.cls.__dataclass_fields__[field.name]
    if declared.default_factory is not dataclasses.MISSING:
        value = declared.default_factory()
    elif (value := declared.default) is dataclasses.MISSING:
        raise DataError(f"{path(0)}: the Arrow data has no such column, and the field no default")
    if part := never_zero(field.type):
        raise SchemaError(f"{path(0)}: {part.name} cannot be copied: {part.reason}")
    if value is None and struct.reflected:
        return []
    if isinstance(field.type, model.Vector | model.Bag) and isinstance(value, list) and not value:
        return []
    try:
        return [_column_of_one(value).take(np.zeros(rows, np.int32))]
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(
            f"{path(0)}: the default {value!r} cannot fill a column: {error}"
        ) from error


def _column_of_one(value: object) -> pa.Array:
    if isinstance(value, int) and value >= 2**63:
        return pa.array([value], pa.uint64())
    return pa.array([_as_builtins(value)])


def _as_builtins(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return {f.name: _as_builtins(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, list | tuple):
        return [_as_builtins(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value.value if isinstance(value, enum.Enum) else value
