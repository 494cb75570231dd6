"""The column kernels of one device, and the scratch memory that one conversion gives them."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cunest._native import SLAB_BYTES, Device, Nest
from cunest.devices.code import kernels_of
from cunest.devices.copies import read_words

BLOCK = 256
_TILE = 4 * BLOCK
_TOTALS_BYTES = 32
_SOURCE = Path(__file__).parent / "kernels" / "columns.cu"


class Slots(NamedTuple):
    """The same field of many values."""

    base: int
    stride: int

    def shifted(self, nbytes: int) -> Slots:
        return Slots(self.base + nbytes, self.stride)


class Totals(NamedTuple):
    """What a scan found. `bad` is the first row that it refused."""

    sum: int
    largest: int
    large_slabs: int
    bad: int | None


def slabs_for(nbytes: int) -> int:
    return -(-nbytes // SLAB_BYTES)


class Workspace:
    """Queues column kernels in one stream. Leaving `with` waits for them and frees the scratch.

    Scratch memory comes from `lender` if there is one, else from a nest of its own, so that it
    counts against no user's limit.
    """

    def __init__(self, device: Device, stream: int, lender: Nest | None = None) -> None:
        self.device = device
        self.stream = stream
        self._kernels = kernels_of(device, _SOURCE)
        self._is_own = lender is None
        self._nest = lender or Nest(device)
        self._busy: list[tuple[int, int]] = []
        self._idle: list[tuple[int, int]] = []

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self.device.synchronize(self.stream)
        finally:
            for first, slabs in self._busy + self._idle:
                self._nest.give_back(first, slabs)
            if self._is_own:
                self._nest.close()

    def scratch(self, nbytes: int) -> int:
        """Memory that lasts until the innermost `scope` ends."""
        slabs = max(1, slabs_for(nbytes))
        if fitting := self._idle and [run for run in self._idle if run[1] >= slabs]:
            run = min(fitting, key=lambda run: run[1])
            self._idle.remove(run)
        else:
            run = (self._nest.take(slabs), slabs)
        self._busy.append(run)
        return self.device.base + run[0] * SLAB_BYTES

    def sent(self, values: NDArray[Any] | bytes) -> int:
        """Scratch memory with a copy of `values`."""
        address = self.scratch(len(values) if isinstance(values, bytes) else values.nbytes)
        self.device.send(address, values, self.stream)
        return address

    def packed(self, slots: Slots, count: int, nbytes: int) -> int:
        """`nbytes` from each slot, end to end: in scratch memory, unless they lie so already."""
        if slots.stride == nbytes:
            return slots.base
        address = self.scratch(count * nbytes)
        self.copy(Slots(address, nbytes), slots, count, nbytes)
        return address

    def read(self, slots: Slots, count: int, nbytes: int) -> NDArray[np.uint8]:
        """The host's copy of `nbytes` from each slot."""
        data = np.empty(count * nbytes, np.uint8)
        if count:
            self.device.receive(data, self.packed(slots, count, nbytes), self.stream)
        return data

    def zeros(self, nbytes: int) -> int:
        address = self.scratch(nbytes)
        if nbytes:
            self.device.zero(address, nbytes, self.stream)
        return address

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Reuse the scratch taken inside. The stream orders its next use after its last."""
        depth = len(self._busy)
        yield
        self._idle += self._busy[depth:]
        del self._busy[depth:]

    def launch(self, name: str, threads: int, *words: int, tail: bytes = b"") -> None:
        if threads:
            params = struct.pack(f"{len(words)}q", *words) + tail
            grid = (-(-threads // BLOCK), 1, 1)
            self._kernels[name].launch(grid, (BLOCK, 1, 1), self.stream, params)

    def copy(self, target: Slots, source: Slots, count: int, nbytes: int) -> None:
        """Copy `nbytes` from each of `count` slots."""
        self._copy(target, 0, source, 0, count, nbytes)

    def scatter(self, target: Slots, rows: int, source: Slots, count: int, nbytes: int) -> None:
        """The same, to the slots that the 64-bit words at `rows` number."""
        self._copy(target, rows, source, 0, count, nbytes)

    def gather(self, target: Slots, source: Slots, rows: int, count: int, nbytes: int) -> None:
        self._copy(target, 0, source, rows, count, nbytes)

    def spread_bits(self, target: Slots, bits: int, skipped: int, count: int) -> None:
        """Write a byte of 0 or 1 to each slot, from an Arrow bitmap."""
        self.launch("spread_bits", count, *target, bits, skipped, count)

    def _copy(
        self, target: Slots, to_rows: int, source: Slots, from_rows: int, count: int, nbytes: int
    ) -> None:
        bits = target.base | target.stride | source.base | source.stride | nbytes | 16
        unit = bits & -bits
        each = nbytes // unit
        words = (*target, to_rows, *source, from_rows, count, each, unit)
        self.launch("copy_slots", count * each, *words)

    def widen_offsets(
        self, target: int, source: int, count: int, dtype: np.dtype[Any], shift: int
    ) -> None:
        """Copy integers of 32 or 64 bits into 64-bit words, and add `shift` to each."""
        signed = dtype.kind == "i"
        self.launch("widen_offsets", count, target, source, count, dtype.itemsize, signed, shift)

    def scan(self, kernel: str, sums: int, rows: int, *words: int) -> Totals:
        """Fill `rows + 1` words at `sums` with the prefix sums of what `kernel` measures."""
        tiles = rows // _TILE + 1
        with self.scope():
            totals = self.scratch(_TOTALS_BYTES + 8 * tiles)
            tile_sums = totals + _TOTALS_BYTES
            self.device.zero(totals, _TOTALS_BYTES, self.stream)
            self.launch(kernel, tiles * BLOCK, sums, tile_sums, rows, totals, *words)
            self.launch("scan_tile_sums", BLOCK, tile_sums, tiles, totals)
            if tiles > 1:
                self.launch("add_tile_sums", rows + 1, sums, rows + 1, tile_sums)
            total, largest, large_slabs, bad = read_words(self.device, totals, 4, self.stream)
        return Totals(total, largest, large_slabs, ~bad if bad else None)
