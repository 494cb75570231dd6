"""The kernels of `service.cu`, run for idle nests. Each call waits for its kernels."""

from __future__ import annotations

import struct
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cunest.backends.streams import waited_for
from cunest.compile.cache import build
from cunest.compile.recipe import Recipe, Unit
from cunest.heap.arena import Arena
from cunest.heap.format import CLASSES, GRANULE, MAX_PACKED_SLABS, SHARDS, SLAB_BYTES, ZONE_SLABS

Words = NDArray[np.uint64]
Runs = list[tuple[int, int]]

_BLOCK = 64
_BATCH_SLABS = 1 << 15
_BATCH_BLOCKS = 4 * MAX_PACKED_SLABS * SLAB_BYTES // GRANULE


class Service:
    def __init__(self, arena: Arena) -> None:
        source = Path(__file__).with_suffix(".cu")
        self._device = device = arena.device
        recipe = Recipe((Unit(source.name, source.read_text()),))
        program = device.load(build(device.compiler, recipe))
        arena.attach(program)
        self._function = cache(program.function)
        self._lock = threading.Lock()
        # Kernels read and write these directly. They are kept, since freeing pinned memory waits
        # for the whole device.
        self._pinned = device.pinned(16 * (_BATCH_SLABS + _BATCH_BLOCKS))
        words = np.frombuffer(self._pinned.view, np.uint64)
        self._by_slab, self._by_block = words[: 2 * _BATCH_SLABS], words[2 * _BATCH_SLABS :]

    def totals(self, owner: int, runs: Runs) -> tuple[int, int]:
        """How many blocks are live, and their bytes."""
        blocks = nbytes = 0
        with self._lock:
            for _, totals in self._counted(owner, runs):
                blocks += int(totals[:, 0].sum())
                nbytes += int(totals[:, 1].sum())
        return blocks, nbytes

    def blocks(self, owner: int, runs: Runs) -> tuple[Words, Words]:
        """The address and size of each live block, by address."""
        parts = [np.empty((0, 2), np.uint64)]
        with self._lock:
            for first, totals in self._counted(owner, runs):
                parts.extend(self._listed(owner, first, totals[:, 0].astype(np.int64)))
        pairs = np.concatenate(parts)
        pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
        return pairs[:, 0], pairs[:, 1]

    def free(self, addresses: Words) -> None:
        with self._lock:
            for at in range(0, len(addresses), len(self._by_block)):
                batch = addresses[at : at + len(self._by_block)]
                self._by_block[: len(batch)] = batch
                self._run("free_blocks", len(batch), "QI", self._by_block.ctypes.data, len(batch))

    def stock(self, nest: int, first: int, count: int) -> None:
        """Make slabs spare."""
        self._run("stock_slabs", -(-count // ZONE_SLABS), "III", nest, first, count)

    def drain_cursors(self, nest: int) -> None:
        self._run("drain_cursors", SHARDS * CLASSES, "I", nest)

    def _counted(self, owner: int, runs: Runs) -> Iterator[tuple[int, Words]]:
        for start, length in runs:
            for first in range(start, start + length, _BATCH_SLABS):
                count = min(_BATCH_SLABS, start + length - first)
                self._run(
                    "count_blocks", count, "QQII", owner, self._by_slab.ctypes.data, first, count
                )
                yield first, self._by_slab[: 2 * count].reshape(count, 2)

    def _listed(self, owner: int, first: int, counts: NDArray[np.int64]) -> Iterator[Words]:
        before = np.concatenate(([0], np.cumsum(counts)))
        at = 0
        while before[at] < before[-1]:
            end = int(np.searchsorted(before, before[at] + _BATCH_BLOCKS, "right")) - 1
            self._by_slab[: end - at] = before[at:end] - before[at]
            buffers = self._by_slab.ctypes.data, self._by_block.ctypes.data
            self._run("list_blocks", end - at, "QQQII", owner, *buffers, first + at, end - at)
            yield self._by_block[: 2 * (before[end] - before[at])].reshape(-1, 2).copy()
            at = end

    def _run(self, kernel: str, threads: int, signature: str, *arguments: int) -> None:
        grid = (-(-threads // _BLOCK), 1, 1)
        params = struct.pack(signature, *arguments)
        with waited_for(self._device) as stream:
            self._function(kernel).launch(grid, (_BLOCK, 1, 1), 0, stream, params)


@cache
def service_of(arena: Arena) -> Service:
    return Service(arena)
