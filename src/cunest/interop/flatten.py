"""Copies ragged rows into a new nest of two flat arrays, offsets and values."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cunest._native import LARGEST_PACKED, SLAB_BYTES, Device, Nest, header
from cunest.devices.copies import read_words
from cunest.errors import ArgumentError, OutOfMemory
from cunest.interop.rows import (
    BadRow,
    Column,
    Row,
    RowReader,
    format_of,
    holdings_of,
    item_of,
    move,
    new_block,
)
from cunest.interop.workspace import BLOCK, Slots, Workspace, slabs_for
from cunest.schema import model
from cunest.schema.annotations import array_of
from cunest.schema.names import type_name
from cunest.schema.walk import array_form, item_type

_OFFSETS = model.Vector(model.Scalar(np.dtype(np.int64)), as_array=True)
_RANGES_BYTES = 1024  # of `FewRanges` in kernels/flatten.cuh
_MOST_UNITS_IN_WARP = 16384


@dataclass
class Flattened:
    offsets: Any
    values: Any


class _Flattener:
    """For one type of row."""

    def __init__(self, row: Row) -> None:
        numbers = _numbers_in(item_of(row))
        assert numbers
        scalar, inner = numbers
        values = array_of(scalar, 1 + len(inner))
        fields = model.Field("offsets", _OFFSETS, 0), model.Field("values", values, _OFFSETS.size)
        self.type = model.Struct("Flattened", Flattened, fields, _OFFSETS.size + values.size, 8)
        self.inner, self.form = inner, format_of(row)
        self.bytes_per_row = 0.0

    def in_steps(self, nest: Nest, source: Nest, slots: Slots, rows: int) -> None:
        with Workspace(nest.device, nest.device.own_stream, nest) as work:
            offsets = new_block(work, nest, 8 * (rows + 1))
            column = RowReader(work, source).measure(offsets, slots, rows, self.form)
            items = column.items
            values = new_block(work, nest, items * self.form.item_bytes)
            move(work, column._replace(address=values), gather=True)
            # The rest of the host's work overlaps that kernel. The root has a span of its own,
            # since adding to the last one would wait to read its entry.
            nest.close_span()
            nest.address = new_block(work, nest, self.type.size)
            root = header(offsets, [rows + 1], rows + 1)
            root += header(values, [items, *self.inner], items * math.prod(self.inner))
            work.device.send(nest.address, root, work.stream)

    def at_once(self, nest: Nest, source: Nest, slots: Slots, rows: int) -> None:
        """Waiting to learn the size takes as long as copying a million short rows.

        So the room is guessed from the last call, and only a wrong guess needs a second launch.
        """
        runs, loans, ranges = holdings_of(source)
        if len(ranges) > _RANGES_BYTES:
            return self.in_steps(nest, source, slots, rows)
        device, form, usual = nest.device, self.form, self.bytes_per_row
        base, stream = device.base, device.own_stream
        progress_bytes = 8 * (rows // BLOCK + 4)
        head, scratch = 1 + slabs_for(8 * (rows + 1)), slabs_for(progress_bytes)
        room = slabs_for(min(int(1.25 * usual * rows), source.bytes_in_use()))
        try:
            first = nest.take(head + room + scratch)
        except OutOfMemory:
            first, room = nest.take(head + scratch), 0
        nest.address = root = base + first * SLAB_BYTES
        progress, most = root + (head + room) * SLAB_BYTES, room * SLAB_BYTES // form.item_bytes
        # If rows are so long that many warps would give up, none copies: a second launch does.
        most_units = _MOST_UNITS_IN_WARP if 64 * usual < _MOST_UNITS_IN_WARP * form.unit else 0
        with Workspace(device, stream, nest) as work:
            device.zero(progress, progress_bytes, stream)
            work.launch(
                "flatten_rows",
                rows + 1,
                *(progress, rows, most_units, *slots, *form),
                *(base, nest.owner, first, head - 1, most),
                *(base, source.owner, 0, runs, 0, loans),
                tail=ranges.ljust(_RANGES_BYTES, b"\0"),
            )
            items, bad, longest = read_words(device, progress, 3, stream)
            if bad:
                raise BadRow(~bad)
            self.bytes_per_row = (nbytes := items * form.item_bytes) / rows
            used = slabs_for(nbytes) if items <= most else 0
            nest.give_back(first + head + used, room - used + scratch)
            if not longest:
                return None
            values = root + head * SLAB_BYTES
            if not used:
                values = new_block(work, nest, nbytes)
                device.send(root + _OFFSETS.size, header(values, [items], items), stream)
            column = Column(values, items, longest, root + SLAB_BYTES, slots, rows, form)
            return move(work, column, gather=True)


_flattener_of = functools.cache(_Flattener)


def flatten(source: Nest, address: int, item: model.Type, rows: int, at: int, row: Row) -> Nest:
    """A nest with `offsets` and `values`, of the `row` at `at` in each item of an idle nest."""
    flattener, device = _flattener_of(row), source.device
    at_once = _suits_one_launch(device, rows) and not flattener.inner
    fill = flattener.at_once if at_once else flattener.in_steps
    nest = Nest(device)
    try:
        # Both wait for their work, so the nest needs no event.
        fill(nest, source, Slots(address + at, item.size), rows)
    except BaseException:
        nest.close()
        raise
    nest.type = flattener.type
    return nest


def _suits_one_launch(device: Device, rows: int) -> bool:
    """Its result takes whole slabs. The CPU has no round trips to save."""
    return device.is_gpu and 8 * rows > LARGEST_PACKED


def row_in(type_: model.Type, field: str | None, path: object) -> tuple[int, Row]:
    """The offset and type of the row in each item."""
    part, at = item_type(type_), 0
    if type_.__class__ is model.Bag:
        raise ArgumentError(f"{path}.flatten: the items of a bag have no order; use a list of rows")
    if isinstance(type_, model.Row):
        raise ArgumentError(f"{path}.flatten: the items of a row do not lie in one array")
    if field is not None:
        fields = {f.name: f for f in part.fields} if isinstance(part, model.Struct) else {}
        if field not in fields:
            raise ArgumentError(f"{path}.flatten: {type_name(part)} has no field {field!r}")
        part, at = fields[field].type, fields[field].offset
    if isinstance(part, model.Vector | model.Bag | model.String) and _numbers_in(item_of(part)):
        return at, part
    advice = "; name one of its fields" if isinstance(part, model.Struct) else ""
    name = type_name(part)
    raise ArgumentError(f"{path}.flatten: expected ragged rows of numbers, not {name}{advice}")


def _numbers_in(item: model.Type) -> tuple[model.Scalar, tuple[int, ...]] | None:
    """The scalar and the shape of a number, or of nested tuples of numbers."""
    shape: tuple[int, ...] = ()
    while isinstance(item := array_form(item), model.FixedArray):
        shape = (*shape, item.length)
        item = item.item
    item = item.base if isinstance(item, model.Enum) else item
    return (item, shape) if isinstance(item, model.Scalar) else None
