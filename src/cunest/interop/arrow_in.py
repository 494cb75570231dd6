"""From Arrow columns to a nest, with no Python object for any row.

Each level of the type is built in scratch memory, one column at a time, and then cut into rows.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cunest._native import Nest
from cunest.errors import DataError, SchemaError
from cunest.interop import arrow_columns, arrow_types
from cunest.interop.arrow_defaults import fill_default
from cunest.interop.arrow_keys import first_uses
from cunest.interop.arrow_members import null_error, shares_of
from cunest.interop.arrow_numbers import Number, Path, holds_numbers, values_of
from cunest.interop.map_rows import write_tables
from cunest.interop.rows import BadRow, Row, RowWriter, format_of, item_of
from cunest.interop.workspace import Slots, Workspace
from cunest.schema import model
from cunest.schema.annotations import shared
from cunest.schema.names import type_name
from cunest.schema.walk import takes_none
from cunest.transfer.new_nest import place
from cunest.transfer.rows import match_columns

Chunks: TypeAlias = Sequence[pa.Array]
Root: TypeAlias = model.Vector | model.Bag | model.Map

# Each chunk of each column costs a few launches, so shorter ones are joined on the host first.
_FEWEST_ROWS_IN_CHUNK = 4096
# For the same reason, a short table of many columns has those of one type read as one.
_FEWEST_FIELDS_TO_JOIN = 32
_MOST_BYTES_TO_JOIN = 32 << 20


def chunks_of(column: pa.ChunkedArray) -> Chunks:
    """At least one chunk."""
    # pyarrow imports an empty slice with buffers too short for its offset, and then refuses them.
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    for chunk in chunks:
        chunk.validate()
    return _joined(chunks) or [arrow_columns.empty(column.type)]


def _joined(chunks: Chunks) -> Chunks:
    are_short = len(chunks) > 1 and sum(map(len, chunks)) < _FEWEST_ROWS_IN_CHUNK * len(chunks)
    if are_short and arrow_columns.can_join(chunks[0].type):
        with suppress(pa.ArrowException):
            return [pa.concat_arrays(chunks)]
    return chunks


def root_type(chunks: Chunks, root: model.Type | None) -> Root:
    if root is None:
        root = shared(arrow_types.sequence_of(arrow_types.item_type(chunks)))
    if not isinstance(root, Root):
        name = type_name(root)
        raise DataError(f"Arrow data is a list of rows, not a {name}; pass type=list[{name}]")
    return root


def upload(nest: Nest, chunks: Chunks, root: Root, stream: int) -> int:
    """Copy the rows into `nest`, wait for that, and return the root's address."""
    (address,) = place(nest, [root.size], stream)
    nest.device.zero(address, root.size, stream)
    offsets = np.array([0, sum(map(len, chunks))])
    with Workspace(nest.device, stream) as work:
        filler = _Filler(work, RowWriter(work, nest))
        if isinstance(root, model.Map):
            filler.maps(Slots(address, root.size), root, offsets[1:], chunks, lambda _: "")
        else:
            filler.rows(Slots(address, root.size), root, [offsets], chunks, lambda _: "")
    return address


class _Filler:
    """Each method fills zeroed slots, one for each value of the column."""

    def __init__(self, work: Workspace, writer: RowWriter) -> None:
        self._work = work
        self._writer = writer

    def fill(self, slots: Slots, type_: model.Type, chunks: Chunks, path: Path) -> None:
        if isinstance(type_, model.Entry) and len(type_.items) == 1:
            type_ = type_.items[0]
        chunks = [arrow_columns.plain(chunk) for chunk in chunks if len(chunk)]
        if not chunks:
            return
        kind = chunks[0].type
        if pa.types.is_null(kind) and takes_none(type_):
            return
        if not (takes_none(type_) or isinstance(type_, model.Union) or _has_time(type_)):
            _refuse_nulls(type_, chunks, path)
        is_compound = pa.types.is_interval(kind) or arrow_types.is_wide(kind)
        if is_compound and isinstance(type_, model.Struct | model.Tuple | model.FixedArray):
            chunks = list(map(arrow_types.as_parts, chunks))
            kind = chunks[0].type
        with self._work.scope():
            match type_:
                case model.Scalar() | model.Enum() if holds_numbers(kind, type_):
                    self._numbers(slots, type_, chunks, path)
                case model.Union():
                    self._unions(slots, type_, chunks, path)
                case model.Map() if arrow_columns.is_list(kind):
                    entries = list(map(arrow_columns.items_of, chunks))
                    self.maps(slots, type_, _lengths(chunks), entries, path)
                case model.Tuple() if pa.types.is_struct(kind):
                    self._mixed(slots, type_, chunks, path)
                case model.FixedArray(item, length) if pa.types.is_struct(kind):
                    self._mixed(slots, model.Tuple((item,) * length), chunks, path)
                case model.Struct() if pa.types.is_struct(kind):
                    self._struct(slots, type_, chunks, path)
                case model.Pointer(extent="one"):
                    self._pointers(slots, type_, chunks, path)
                case model.String() | model.Vector() | model.Bag() if _holds_rows(type_, kind):
                    self._lists(slots, type_, chunks, path)
                case model.FixedArray() if arrow_columns.is_list(kind):
                    self._tuples(slots, type_, chunks, path)
                case model.Tuple() if arrow_columns.is_list(kind):
                    self._mixed(slots, type_, _as_structs(chunks, len(type_.items), path), path)
                case model.NdArray() if arrow_columns.is_list(kind):
                    self._arrays(slots, type_, chunks, path)
                case model.Pointer() | model.Span() | model.Opaque():
                    raise SchemaError(
                        f"{path(0)}: {type_name(type_)} cannot be read from Arrow; "
                        "use a cunest::vector, or pass a list"
                    )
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
                work.widen_offsets(target, work.sent(part), len(part), part.dtype, shift)
            target += 8 * (len(part) - 1)
            before += int(part[-1]) - int(part[0])
        try:
            self._writer.write(slots, rows, form, wide, column, total)
        except BadRow as bad:
            raise DataError(f"{path(bad.row)}: the Arrow offsets are out of order") from None

    def maps(
        self, slots: Slots, type_: model.Map, lengths: NDArray[Any], items: Chunks, path: Path
    ) -> None:
        """A set drops the keys that repeat. A map would lose their values."""
        items = [arrow_columns.plain(chunk) for chunk in items]
        starts, kind = arrow_columns.offsets_of(lengths), items[0].type
        if type_.value and starts[-1] and not (pa.types.is_struct(kind) and kind.num_fields == 2):
            where = path(0) or "the root"
            raise DataError(f"{where}: expected keys and values, got Arrow's {kind}")
        if not starts[-1]:
            return
        item_path = _within(path, [starts])
        keys = [chunk.field(0) for chunk in items] if type_.value else items
        kept = first_uses(keys, type_.key, lengths)
        if type_.value and len(kept) < starts[-1]:
            repeat = int(np.searchsorted(kept - np.arange(len(kept)), 1))
            raise DataError(
                f"{item_path(repeat)}: its key repeats an earlier one; "
                f"list[{type_name(type_.item)}] keeps both"
            )
        if not type_.value:
            firsts = arrow_columns.offsets_of(np.array([*map(len, keys)]))
            bounds = np.searchsorted(kept, firsts)
            picks = map(np.subtract, np.split(kept, bounds[1:-1]), firsts)
            items = list(map(arrow_columns.selected, keys, picks))
            starts, item_path = np.searchsorted(kept, starts), _among(item_path, kept)
        bags = Slots(self._work.zeros(8 * len(lengths)), 8)
        self.rows(bags, model.Bag(type_.item), [starts], items, path, item_path)
        write_tables(self._work, self._writer, slots, bags, np.diff(starts))

    def _lists(self, slots: Slots, row: Row, chunks: Chunks, path: Path) -> None:
        offsets, items = zip(*map(arrow_columns.split, chunks), strict=True)
        self.rows(slots, row, offsets, items, path)

    def _store(self, slots: Slots, values: NDArray[Any]) -> None:
        if slots.stride == values.itemsize:
            self._work.device.send(slots.base, values, self._work.stream)
            return
        with self._work.scope():
            source = Slots(self._work.sent(values), values.itemsize)
            self._work.copy(slots, source, len(values), values.itemsize)

    def _numbers(self, slots: Slots, type_: Number, chunks: Chunks, path: Path) -> None:
        before = 0
        for chunk in chunks:
            values = values_of(chunk, type_, _from(path, before))
            self._store(slots.shifted(before * slots.stride), values)
            before += len(chunk)

    def _unions(self, slots: Slots, union: model.Union, chunks: Chunks, path: Path) -> None:
        """Each member is built in a column of its own, and then scattered to its rows."""
        work, before = self._work, 0
        if self._optionals_in_place(slots, union, chunks, path):
            return
        for chunk in chunks:
            here, tags = slots.shifted(before * slots.stride), np.zeros(len(chunk), np.uint8)
            for number, rows, values in shares_of(union, chunk, _from(path, before)):
                member, tags[rows] = union.members[number], number + union.nullable
                with work.scope():
                    column = Slots(work.zeros(len(rows) * member.size), member.size)
                    self.fill(column, member, [values], _among(path, before + rows))
                    work.scatter(here, work.sent(rows), column, len(rows), member.size)
            self._store(here.shifted(union.tag_offset), tags)
            before += len(chunk)

    def _optionals_in_place(
        self, slots: Slots, union: model.Union, chunks: Chunks, path: Path
    ) -> bool:
        """A number under a null does no harm, and an empty row is zero bytes already."""
        (member, *others), kind = union.members, chunks[0].type
        if others or not union.nullable or pa.types.is_union(kind):
            return False
        if isinstance(member, Number) and holds_numbers(kind, member):
            self._numbers(slots, member, chunks, path)
        elif (
            isinstance(member, model.String | model.Vector | model.Bag)
            and _holds_rows(member, kind)
            and all(map(arrow_columns.nulls_are_empty, chunks))
        ):
            self._lists(slots, member, chunks, path)
        else:
            return False
        tags = slots.shifted(union.tag_offset)
        for chunk in chunks:
            with self._work.scope():
                bits, skipped = arrow_columns.validity_bits(chunk)
                self._work.spread_bits(tags, self._work.sent(bits), skipped, len(chunk))
            tags = tags.shifted(len(chunk) * tags.stride)
        return True

    def _mixed(self, slots: Slots, tuple_: model.Tuple, chunks: Chunks, path: Path) -> None:
        """A struct's fields are taken by position."""
        if (count := chunks[0].type.num_fields) != len(tuple_.items):
            raise DataError(f"{path(0)}: expected {len(tuple_.items)} items, got {count} columns")
        for at, field in enumerate(tuple_.fields):
            column = [chunk.field(at) for chunk in chunks]
            item_path = functools.partial(lambda at, n: f"{path(n)}[{at}]", at)
            self.fill(slots.shifted(field.offset), field.type, column, item_path)

    def _struct(self, slots: Slots, struct: model.Struct, chunks: Chunks, path: Path) -> None:
        rows = sum(map(len, chunks))
        try:
            numbers = match_columns(struct, [field.name for field in chunks[0].type])
        except DataError as error:
            raise DataError(f"{path(0)}: {error}") from None
        columns: dict[model.Field, Chunks] = {
            field: [chunk.field(number) for chunk in chunks]
            for field in struct.fields
            if (number := numbers[field.name]) is not None
        }
        is_wide = (
            len(columns) >= _FEWEST_FIELDS_TO_JOIN
            and rows < _FEWEST_ROWS_IN_CHUNK
            and rows * struct.size <= _MOST_BYTES_TO_JOIN
        )
        if is_wide:
            self._wide_struct(slots, struct, columns, rows, path)
        for field in struct.fields:
            here, inner = slots.shifted(field.offset), _of([field], rows, path)
            if field not in columns:
                fill_default(self._work, self._writer, here, rows, struct, field, inner(0))
            elif not is_wide:
                self.fill(here, field.type, columns[field], inner)

    def _wide_struct(
        self,
        slots: Slots,
        struct: model.Struct,
        columns: dict[model.Field, Chunks],
        rows: int,
        path: Path,
    ) -> None:
        """The host scatters the values to their fields, which is safe: no pointer leads to one."""
        work = self._work
        groups: dict[tuple[model.Type, pa.DataType], list[tuple[model.Field, Chunks]]] = {}
        for field, column in columns.items():
            # An extension type has no hash, but a list of it has.
            groups.setdefault((field.type, pa.list_(column[0].type)), []).append((field, column))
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
        work.copy(slots, Slots(work.sent(records.reshape(-1)), struct.size), rows, struct.size)

    def _pointers(self, slots: Slots, pointer: model.Pointer, chunks: Chunks, path: Path) -> None:
        """A pointer is a row of one object, or of none."""
        present = np.concatenate([arrow_columns.validity_of(chunk) for chunk in chunks])
        items = [arrow_columns.without_nulls(chunk) for chunk in chunks]

        def target_path(n: int) -> str:
            return path(int(np.flatnonzero(present)[n]))

        self.rows(slots, pointer, [arrow_columns.offsets_of(present)], items, path, target_path)

    def _tuples(self, slots: Slots, array: model.FixedArray, chunks: Chunks, path: Path) -> None:
        _check_lengths(chunks, array.length, path)
        rows = sum(map(len, chunks))
        column = self._work.zeros(rows * array.size)
        self.fill(
            Slots(column, array.item.size),
            array.item,
            [arrow_columns.items_of(chunk) for chunk in chunks],
            lambda n: f"{path(n // array.length)}[{n % array.length}]",
        )
        self._work.copy(slots, Slots(column, array.size), rows, array.size)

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


def _check_lengths(chunks: Chunks, length: int, path: Path) -> None:
    lengths = _lengths(chunks)
    if (wrong := np.flatnonzero(lengths != length)).size:
        row = int(wrong[0])
        raise DataError(f"{path(row)}: expected {length} items, got {lengths[row]}")


def _as_structs(lists: Chunks, length: int, path: Path) -> Chunks:
    """With a field for each position."""
    _check_lengths(lists, length, path)
    return [
        pa.StructArray.from_arrays(
            [
                arrow_columns.selected(items, np.arange(at, len(items), length))
                for at in range(length)
            ],
            [*map(str, range(length))],
        )
        for items in map(arrow_columns.items_of, lists)
    ]


def _from(path: Path, first: int) -> Path:
    return lambda n: path(first + n)


def _among(path: Path, rows: NDArray[Any]) -> Path:
    return lambda n: path(int(rows[n]))


def _has_time(type_: model.Type) -> bool:
    return isinstance(type_, model.Scalar) and type_.dtype.kind in "mM"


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
            raise null_error(type_, path(row))
        before += len(chunk)
