"""Rows, each behind its own pointer, and their other form: offsets into one column of items.

Both directions run on the device. Offsets are `rows + 1` unsigned 64-bit words, counting items.
"""

import itertools
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn, TypeAlias

from cunest._native import BAG_HEADER, GRANULE, LARGEST_PACKED, MAX_PACKED_SLABS, SLAB_BYTES, Nest
from cunest.errors import PointerError, SchemaError
from cunest.interop.workspace import BLOCK, Slots, Workspace, slabs_for
from cunest.schema import model
from cunest.schema.names import type_name
from cunest.schema.walk import item_type
from cunest.transfer.download import extents_in
from cunest.transfer.new_nest import place

Row: TypeAlias = model.Vector | model.String | model.Bag | model.NdArray | model.Pointer

# A slab of a packed span gives one byte for each of its granules to the marks.
_GRANULES_IN_SLAB = (SLAB_BYTES - SLAB_BYTES // GRANULE) // GRANULE
_UNITS_IN_WARP = 1024
_MOST_UNITS_IN_LANE = 128
# About as many as a GPU runs. A lane with no more than its share keeps no other waiting.
_LANES_AT_ONCE = 1 << 18


class RowFormat(NamedTuple):
    """As in kernels/rows.cuh."""

    item_bytes: int
    unit: int
    dimensions: int
    header: int
    terminator: int


class BadRow(Exception):
    """The kernels refused a row. The caller knows its path, and raises the user's error."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row


def refuse_rows(path: str, download: Callable[[], object]) -> NoReturn:
    """The kernels only see that a pointer is bad. The host's walk says which, and why."""
    try:
        download()
    except PointerError as error:
        raise error from None
    raise PointerError(f"{path}: a row has a bad pointer or length") from None


def item_of(row: Row) -> model.Type:
    return model.BYTE if isinstance(row, model.String) else item_type(row)


def format_of(row: Row) -> RowFormat:
    item = item_of(row)
    if item.align > GRANULE:
        raise SchemaError(
            f"columns cannot hold {type_name(item)}, which is aligned beyond 16 bytes"
        )
    dimensions = int(isinstance(row, model.Vector | model.String))
    return RowFormat(
        item.size,
        item.align,
        row.ndim if isinstance(row, model.NdArray) else dimensions,
        BAG_HEADER if isinstance(row, model.Bag) else 0,
        int(isinstance(row, model.String)),
    )


class Column(NamedTuple):
    """Rows, and their items end to end at `address`. No row has more than `longest`."""

    address: int
    items: int
    longest: int
    offsets: int
    slots: Slots
    rows: int
    form: RowFormat


def move(work: Workspace, column: Column, *, gather: bool) -> None:
    """Copy the items from the rows, or to them."""
    address, items, longest, offsets, slots, rows, form = column
    if not items:
        return
    each = form.item_bytes // form.unit
    words = (address, *slots, offsets, rows, *form, gather)
    lanes = min(32, 1 << max(0, (items * each // (4 * rows)).bit_length() - 1))
    if longest * each <= max(_MOST_UNITS_IN_LANE, items * each // _LANES_AT_ONCE) * lanes:
        work.launch("move_short_rows", rows * lanes, *words, lanes)
    else:
        work.launch("move_any_rows", -(-items * each // _UNITS_IN_WARP) * 32, *words)


class RowReader:
    """Turns an idle nest's rows into columns."""

    def __init__(self, work: Workspace, nest: Nest) -> None:
        self._work, self.nest = work, nest
        runs, loans, table = holdings_of(nest)
        address = work.sent(table)
        self._holdings = (nest.device.base, nest.owner, address, runs, address + 16 * runs, loans)

    def measure(self, offsets: int, slots: Slots, rows: int, form: RowFormat) -> Column:
        """Write the offsets. The column has no address yet. `BadRow` if a pointer is not sound."""
        totals = self._work.scan("measure_rows", offsets, rows, *slots, *form, *self._holdings)
        if totals.bad is not None:
            raise BadRow(totals.bad)
        return Column(0, totals.sum, totals.largest, offsets, slots, rows, form)

    def gather(self, slots: Slots, rows: int, form: RowFormat) -> Column:
        """The rows' offsets and items, in scratch memory."""
        work = self._work
        column = self.measure(work.scratch(8 * (rows + 1)), slots, rows, form)
        column = column._replace(address=work.scratch(column.items * form.item_bytes))
        move(work, column, gather=True)
        return column


def holdings_of(nest: Nest) -> tuple[int, int, bytes]:
    """For the kernels' `Holdings`: how many runs of slabs and borrowed arrays, and their ranges."""
    base, runs, loans = nest.device.base, nest.runs(), nest.borrowed()
    words = [base + slab * SLAB_BYTES for first, n in runs for slab in (first, first + n)]
    if loans:
        words += itertools.chain(*_ranges(extents_in(loans).tolist()))
    return len(runs), len(words) // 2 - len(runs), struct.pack(f"{len(words)}Q", *words)


def _ranges(extents: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sorted starts, each with the furthest end so far: borrowed arrays may overlap."""
    ordered = sorted(extents)
    ends = itertools.accumulate((start + nbytes for start, nbytes in ordered), max)
    return [(start, end) for (start, _), end in zip(ordered, ends, strict=True)]


class _Spans(NamedTuple):
    """As in kernels/place.cuh, after the arena and the owner."""

    first: int
    count_: int
    length: int
    last_length: int


def new_block(work: Workspace, nest: Nest, nbytes: int) -> int:
    """As `place`, but a kernel writes a large block's table entries, which is quicker."""
    if nbytes <= LARGEST_PACKED:
        return place(nest, [nbytes], work.stream)[0] if nbytes else 0
    slabs = slabs_for(nbytes)
    span = _Spans(nest.take(slabs), 1, slabs, slabs)
    work.launch("open_block", slabs, nest.device.base, nest.owner, *span, nbytes)
    return nest.device.base + span.first * SLAB_BYTES


class RowWriter:
    """Turns columns into rows of a nest that no kernel is using."""

    def __init__(self, work: Workspace, nest: Nest) -> None:
        self._work = work
        self._nest = nest
        # The last span and its used granules. Small columns share it, so a small table stays small.
        self._open = _Spans(0, 1, 0, 0)
        self._used = 0

    def write(
        self, slots: Slots, rows: int, form: RowFormat, offsets: int, column: int, items: int
    ) -> None:
        """Point zeroed slots at copies of their rows. `BadRow` if offsets fall or pass `items`."""
        work, nest = self._work, self._nest
        with work.scope():
            positions = work.scratch(8 * (rows + 1))
            totals = work.scan("measure_blocks", positions, rows, offsets, items, *form)
            if totals.bad is not None:
                raise BadRow(totals.bad)
            window = MAX_PACKED_SLABS * _GRANULES_IN_SLAB - max(totals.largest - 1, 0)
            spans, used = self._spans_for(totals.sum, window)
            large = (nest.take(totals.large_slabs), work.zeros(8)) if totals.large_slabs else (0, 0)
            placement = (nest.device.base, nest.owner, *spans, window, used, totals.sum, *large)
            work.launch("place_rows", rows, *slots, offsets, positions, rows, *form, *placement)
            longest = items if totals.large_slabs else totals.largest * GRANULE // form.item_bytes
            move(work, Column(column, items, longest, offsets, slots, rows, form), gather=False)

    def _spans_for(self, granules: int, window: int) -> tuple[_Spans, int]:
        used = self._used
        if used + granules <= self._open.last_length * _GRANULES_IN_SLAB:
            self._used += granules
            return self._open, used
        full = max(0, -(-(granules - MAX_PACKED_SLABS * _GRANULES_IN_SLAB) // window))
        rest = granules - full * window
        last = -(-rest // _GRANULES_IN_SLAB)
        slabs = full * MAX_PACKED_SLABS + last
        nest = self._nest
        spans = _Spans(nest.take(slabs), full + 1, MAX_PACKED_SLABS, last)
        self._work.launch("open_spans", slabs * BLOCK, nest.device.base, nest.owner, *spans)
        self._open, self._used = _Spans(spans.first + full * MAX_PACKED_SLABS, 1, last, last), rest
        return spans, 0
