"""The column kernels of one device, and the scratch memory that one conversion gives them."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cunest.backends.protocol import Device, Pinned
from cunest.compile.cache import build
from cunest.compile.recipe import Function, Recipe, Unit
from cunest.heap.format import slabs_for
from cunest.heap.region import Region
from cunest.nests.storage import Storage

BLOCK = 256
_TILE = 4 * BLOCK
_TOTALS = struct.Struct("4Q")
_WORD = 2**64 - 1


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


class _Kernels:
    def __init__(self, device: Device) -> None:
        source = Path(__file__).parent / "kernels" / "columns.cu"
        recipe = Recipe((Unit(source.name, source.read_text(), source.parent),))
        binary = build(device.compiler, recipe)
        self.program = device.load(binary)
        self.functions: dict[str, Function] = {
            symbol: self.program.function(symbol) for symbol in binary.kernels
        }
        # Pinning is slow, so these are kept for the next conversion.
        self.idle_replies: list[Pinned] = []


@functools.cache
def _kernels_of(device: Device) -> _Kernels:
    return _Kernels(device)


class Workspace:
    """Queues column kernels in one stream. Leaving `with` waits for them and frees the scratch.

    Scratch memory comes from `lender` if there is one, else from a nest of its own, so that it
    counts against no user's limit.
    """

    def __init__(self, device: Device, stream: int, lender: Region | None = None) -> None:
        self.device = device
        self.stream = stream
        self._kernels = _kernels_of(device)
        try:
            self._reply = self._kernels.idle_replies.pop()
        except IndexError:
            self._reply = device.pinned(_TOTALS.size)
        self._storage: Storage | None = None
        if lender is None:
            self._storage = Storage(device, None)
            lender = self._storage.region
        self._region = lender
        self._busy: list[tuple[int, int]] = []
        self._idle: list[tuple[int, int]] = []

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self.device.wait(self.stream)
        finally:
            for first, slabs in self._busy + self._idle:
                self._region.give_back(first, slabs)
            if self._storage is not None:
                self._storage.close()
        self._kernels.idle_replies.append(self._reply)

    def scratch(self, nbytes: int) -> int:
        """Memory that lasts until the innermost `scope` ends."""
        slabs = max(1, slabs_for(nbytes))
        fitting = [run for run in self._idle if run[1] >= slabs]
        if fitting:
            run = min(fitting, key=lambda run: run[1])
            self._idle.remove(run)
        else:
            run = (self._region.take(slabs), slabs)
        self._busy.append(run)
        return self._region.arena.address_of(run[0])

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

    def launch(self, name: str, threads: int, *words: int) -> None:
        if threads:
            params = struct.pack(f"{len(words)}Q", *[word & _WORD for word in words])
            grid = (-(-threads // BLOCK), 1, 1)
            self._kernels.functions[name].launch(grid, (BLOCK, 1, 1), 0, self.stream, params)

    def copy(self, target: Slots, source: Slots, count: int, nbytes: int) -> None:
        """Copy `nbytes` from each of `count` slots."""
        bits = target.base | target.stride | source.base | source.stride | nbytes | 16
        unit = bits & -bits
        each = nbytes // unit
        self.launch("copy_slots", count * each, *target, *source, count, each, unit)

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
            totals = self.scratch(_TOTALS.size + 8 * tiles)
            tile_sums = totals + _TOTALS.size
            self.device.zero(totals, _TOTALS.size, self.stream)
            self.launch(kernel, tiles * BLOCK, sums, tile_sums, rows, totals, *words)
            self.launch("scan_tile_sums", BLOCK, tile_sums, tiles, totals, self._reply.address)
            if tiles > 1:
                self.launch("add_tile_sums", rows + 1, sums, rows + 1, tile_sums)
        self.device.wait(self.stream)
        total, largest, large_slabs, bad = _TOTALS.unpack_from(self._reply.view)
        return Totals(total, largest, large_slabs, bad ^ _WORD if bad else None)
