"""Takes slabs for new blocks, and writes them as packed and large spans (see heap/format.hpp)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest.errors import OutOfMemory
from cunest.heap.format import (
    ARENA_BYTES,
    ENTRY,
    GRANULE,
    LARGE,
    MARK_FREED,
    MARK_START,
    MAX_PACKED_SLABS,
    PACKED,
    SLAB_BYTES,
    Slab,
    slabs_for,
)
from cunest.heap.region import Region
from cunest.transfer import _native, staging
from cunest.transfer.staging import WINDOW_BYTES, Stage

_MARKS_PER_SLAB = SLAB_BYTES // GRANULE


@dataclass(slots=True, eq=False)
class _Window:
    """A packed span in the making. One that is continued has `blocks` up to `start` already."""

    stage: Stage
    first: int
    slabs: int
    start: int = 0
    blocks: int = 0


class SpanWriter:
    """The memory side of one upload, called by `Placer` in native/transfer/spans.hpp.

    Nothing that the region had before is changed until `commit`, so `abandon` can undo it all.
    """

    __slots__ = (
        "_continued",
        "_last",
        "_next_slabs",
        "_open",
        "_pool",
        "_runs",
        "region",
        "stream",
    )

    def __init__(self, region: Region, stream: int) -> None:
        self.region = region
        self.stream = stream
        self._pool = staging.window_pool(region.device)
        self._runs: dict[int, int] = {}
        self._open: set[_Window] = set()
        self._next_slabs = 1
        self._last: int | None = None
        self._continued: tuple[_Window, int, int] | None = None

    def open_window(self, nbytes: int) -> tuple[_Window, int, int, int, int]:
        """A span with room for `nbytes`: its token, address, host address, slabs and used bytes."""
        window = None
        if self._last is None and self.region.open_span is not None:
            window = self._continue(self.region.open_span, nbytes)
        if window is None:
            first, slabs = self._take_for_window(-(-nbytes // (SLAB_BYTES - _MARKS_PER_SLAB)))
            window = _Window(self._pool.take(), first, slabs)
        self._open.add(window)
        self._last = window.first
        address = self.region.arena.address_of(window.first)
        used = window.start or window.slabs * _MARKS_PER_SLAB
        return window, address, window.stage.address, window.slabs, used

    def close_window(self, window: _Window, used: int, blocks: int) -> None:
        if window.start:
            self._continued = window, used, blocks
            return
        slabs = slabs_for(used)
        if slabs < window.slabs:
            # A shorter span has fewer marks, and the place of the others becomes a gap.
            window.stage.view[slabs * _MARKS_PER_SLAB // GRANULE] = MARK_START | MARK_FREED
            self._runs[window.first] = slabs
            self.region.give_back(window.first + slabs, window.slabs - slabs)
            window.slabs = slabs
        self._queue(window, [(0, used)], used, blocks)

    def take_large(self, nbytes: int) -> int:
        slabs = slabs_for(nbytes)
        first = self._take(slabs)
        entries = np.empty(slabs * ENTRY.itemsize, np.uint8)
        _native.write_entries(
            entries.ctypes.data, first, slabs, LARGE, 0, nbytes, self.region.owner
        )
        self.send(self.region.arena.entry_address(first), entries)
        return self.region.arena.address_of(first)

    def send(self, target: int, source: Any) -> None:
        staging.send(self.region.device, target, source, self.stream)

    def send_array(self, target: int, array: NDArray[Any], dtype: np.dtype[Any]) -> None:
        staging.send_array(self.region.device, target, array, dtype, self.stream)

    def commit(self) -> None:
        if self._continued:
            window, used, blocks = self._continued
            marks = (window.start // GRANULE, used // GRANULE)
            self._queue(window, [marks, (window.start, used)], used, blocks)
        if self._last is not None:
            self.region.open_span = self._last
        self._runs.clear()

    def abandon(self) -> None:
        if self._runs or self._open:
            self.region.device.wait(self.stream)
        while self._open:
            self._pool.give_back(self._open.pop().stage)
        while self._runs:
            self.region.give_back(*self._runs.popitem())

    def _take(self, slabs: int) -> int:
        first = self.region.take(slabs)
        self._runs[first] = slabs
        return first

    def _take_for_window(self, needed: int) -> tuple[int, int]:
        """Windows start small and grow. Near the limit, they leave room for large blocks."""
        slabs = needed
        if self._next_slabs > needed:
            slabs = max(needed, min(self._next_slabs, self.region.room // 8))
        self._next_slabs = min(MAX_PACKED_SLABS, 2 * slabs)
        try:
            return self._take(slabs), slabs
        except OutOfMemory:
            if slabs == needed:
                raise
        return self._take(needed), needed

    def _continue(self, first: int, nbytes: int) -> _Window | None:
        """The rest of the span at `first`, unless kernels have emptied it and used its slabs."""
        region = self.region
        if region.arena.holder(region.arena.address_of(first)) != region.owner:
            return None
        data = staging.read(
            region.device, region.arena.entry_address(first), ENTRY.itemsize, self.stream
        )
        entry = Slab.from_buffer_copy(data)
        kind, blocks = divmod(entry.state, 1 << 24)
        slabs, used = entry.length, entry.bytes
        if kind != PACKED or entry.owner != region.owner or slabs > MAX_PACKED_SLABS:
            return None
        if used + nbytes > slabs * SLAB_BYTES:
            return None
        return _Window(self._pool.take(), first, slabs, used, blocks)

    def _queue(self, window: _Window, parts: list[tuple[int, int]], used: int, blocks: int) -> None:
        region, stream, host = self.region, self.stream, window.stage.address
        first, slabs, copy_in = window.first, window.slabs, region.device.copy_in
        entries = host + WINDOW_BYTES
        _native.write_entries(
            entries, first, slabs, PACKED, window.blocks + blocks, used, region.owner
        )
        address = region.arena.address_of(first)
        for start, end in parts:
            copy_in(address + start, host + start, end - start, stream)
        copy_in(region.arena.entry_address(first), entries, slabs * ENTRY.itemsize, stream)
        self._open.remove(window)
        self._pool.give_back(window.stage, stream)


@contextmanager
def writing(region: Region, stream: int) -> Iterator[SpanWriter]:
    """A writer whose blocks all join the region, or none does."""
    spans = SpanWriter(region, stream)
    try:
        yield spans
        spans.commit()
    except BaseException:
        spans.abandon()
        raise


def place(region: Region, sizes: Sequence[int], stream: int, align: int = GRANULE) -> list[int]:
    """The addresses of new blocks, whose contents are to be written in `stream` afterwards."""
    if (largest := max(sizes, default=0)) > ARENA_BYTES:
        raise OutOfMemory(f"a block of {largest:,} bytes is more than a device can hold")
    with writing(region, stream) as spans:
        return _native.place(spans, sizes, align)
