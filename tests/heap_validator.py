"""Checks every invariant of `cunest/heap/format.hpp` for one idle nest.

It reads raw memory and shares no code with the kernels, so the blocks that it finds are an
independent answer for `stats()`.
"""

import ctypes
from functools import cache

import heap_format as f
import numpy as np
import probes

CLOSED, DRY = 1 << 22, 1 << 23
CLASS_BYTES = [
    *range(16, 129, 16),
    *(step * n for step in (32, 64, 128, 256, 512, 1024) for n in (5, 6, 7, 8)),
    *(f.SLAB_BYTES // n // 16 * 16 for n in (5, 4, 3, 2)),
]


def bitmap_bytes(blocks):
    return -(-blocks // 128) * 16


@cache
def capacity_of(size_class):
    size = CLASS_BYTES[size_class]
    fits = f.SLAB_BYTES // size
    while fits > 32 and fits * (size + 2) + bitmap_bytes(fits) > f.SLAB_BYTES:
        fits -= 1
    return fits


def bits(words):
    return np.unpackbits(np.frombuffer(bytes(words), np.uint8), bitorder="little").astype(bool)


def validate(nest):
    """The nest's live blocks, as sorted arrays of addresses and sizes."""
    stats = nest.stats()
    with nest._core.settled():
        addresses, sizes = _Audit(nest._core, stats.reserved_bytes).blocks()
    assert (addresses % f.GRANULE == 0).all()
    assert (addresses[:-1] + np.maximum(sizes[:-1], 1) <= addresses[1:]).all(), "blocks overlap"
    assert (stats.live_blocks, stats.live_bytes) == (len(sizes), sizes.sum())
    return addresses, sizes


class _Audit:
    def __init__(self, nest, reserved_bytes):
        self.nest, self.slab, self.reserved_bytes = nest, nest.owner % f.SLABS, reserved_bytes
        self.pages = np.zeros(f.ZONES, np.uint32)
        self.limit = probes.library().prepare_nest(nest.owner, self.pages.ctypes.data)
        assert ctypes.sizeof(f.Nest) == probes.library().size_of_nest_state()
        self.state = f.Nest.from_buffer(
            self.read(self.address_of(self.slab), ctypes.sizeof(f.Nest))
        )
        assert self.state.lock % 2 == 0, "the lock is held"
        assert self.state.moving == 0, "slabs are on the move"
        assert self.state.directory.owner == nest.owner
        self.entries, self.window = {}, {}
        for first, count in nest.runs():
            at = nest.device.base + f.ARENA_BYTES + first * f.ENTRY.itemsize
            table = self.read(at, count * f.ENTRY.itemsize).view(f.ENTRY)
            self.entries.update(zip(range(first, first + count), table, strict=True))
        self.sets = self.read_sets()
        self.unused = self.read_cursors()

    def address_of(self, slab):
        return self.nest.device.base + slab * f.SLAB_BYTES

    def read(self, address, nbytes):
        device, data = self.nest.device, np.empty(nbytes, np.uint8)
        device.receive(data, address, device.own_stream)
        return data

    def slab_bytes(self, slab):
        """With its neighbours, since a copy for each slab takes a busy GPU milliseconds."""
        if slab not in self.window:
            count = 1
            while count < 64 and slab + count in self.entries:
                count += 1
            data = self.read(self.address_of(slab), count * f.SLAB_BYTES).reshape(count, -1)
            self.window = dict(enumerate(data, slab))
        return self.window[slab]

    def read_sets(self):
        pages = {z: slab for z, slab in enumerate(self.state.directory.pages) if slab}
        assert list(self.state.directory.pages) == self.pages.tolist()
        assert {slab // f.ZONE_SLABS for slab in self.entries} <= set(pages), "a slab has no page"
        assert all(zone // 64 < self.state.directory.zone_words for zone in pages)
        held = len(self.entries) + len({self.slab, *pages.values()})
        assert held * f.SLAB_BYTES == self.reserved_bytes
        assert self.reserved_bytes <= self.limit
        sets = [set() for _ in range(f.SETS)]
        for zone, slab in pages.items():
            page = f.Page.from_buffer(self.read(self.address_of(slab), ctypes.sizeof(f.Page)))
            for number, members in enumerate(sets):
                slabs = np.flatnonzero(bits(page.slabs[number]))
                assert all(page.chunks[number] >> int(c) & 1 for c in np.unique(slabs // 64))
                assert not page.chunks[number] or bits(self.state.zones[number])[zone]
                members.update((slabs + zone * f.ZONE_SLABS).tolist())
        assert set().union(*sets) <= set(self.entries), "a set lists a slab of another nest"
        return sets

    def read_cursors(self):
        """How many blocks of each slab a cursor has yet to hand out."""
        unused = {}
        words = np.ctypeslib.as_array(self.state.cursors)
        for shard, size_class in np.argwhere(words).tolist():
            word = int(words[shard, size_class])
            first, limit, handed = word % f.SLABS, word >> 25 & 0x7FFF, word >> 40
            if word & CLOSED:
                assert word & DRY, "a cursor is half reopened"
                assert limit == 0
                continue
            assert handed <= limit, "a cursor is waiting for a refill"
            capacity = capacity_of(size_class)
            assert limit % capacity == 0
            assert handed == limit or bits(self.state.stocked)[shard], "a sweep would miss tickets"
            for i in range(handed // capacity, limit // capacity):
                assert first + i not in unused, "two cursors share a slab"
                entry = self.entries[first + i]
                assert (entry["state"] >> 24, entry["link"]) == (size_class + 1, shard)
                assert first + i not in self.sets[f.SPARE_SET]
                unused[first + i] = min(capacity, (i + 1) * capacity - handed)
        return unused

    def blocks(self):
        found, tails = [(np.empty(0, int), np.empty(0, int))], set()
        for slab, entry in self.entries.items():
            kind = int(entry["state"]) >> 24
            if slab in self.sets[f.SPARE_SET]:
                assert entry["owner"] != self.nest.owner or kind == 0, "a spare slab is in use"
                continue
            assert entry["owner"] == self.nest.owner, f"slab {slab} is lost"
            if kind == f.TAIL:
                assert slab in tails, "a tail has no head"
                continue
            if kind in (f.PACKED, f.LARGE):
                for tail in range(slab + 1, slab + int(entry["length"])):
                    other = self.entries[tail]
                    assert (other["state"] >> 24, other["link"]) == (f.TAIL, slab)
                    tails.add(tail)
                assert entry["bytes"] <= entry["length"] * f.SLAB_BYTES
            if kind == f.LARGE:
                offsets, sizes = np.zeros(1, int), np.array([entry["bytes"]], int)
            elif kind == f.PACKED:
                offsets, sizes = self.packed(slab, entry)
            else:
                assert 1 <= kind <= f.CLASSES, f"slab {slab} is lost"
                offsets, sizes = self.classed(slab, entry, kind - 1)
            found.append((offsets + self.address_of(slab), sizes))
        return tuple(np.concatenate(column) for column in zip(*found, strict=True))

    def packed(self, slab, entry):
        lowest = int(entry["length"]) * f.SLAB_BYTES // f.GRANULE**2
        end = int(entry["bytes"]) // f.GRANULE
        assert entry["length"] <= f.MAX_PACKED_SLABS
        marks = self.read(self.address_of(slab), end)
        starts = lowest + np.flatnonzero(marks[lowest:])
        assert (marks[starts] & f.MARK_START).all()
        sizes = np.diff(starts, append=end) * f.GRANULE - (marks[starts] & 0x1F)
        live = marks[starts] & f.MARK_FREED == 0
        assert 0 < live.sum() == entry["state"] & 0xFFFFFF
        return starts[live] * f.GRANULE, sizes[live]

    def classed(self, slab, entry, size_class):
        size, capacity = CLASS_BYTES[size_class], capacity_of(size_class)
        if capacity <= 32:
            freed, sizes = bits(entry["inline_bits"][:4]), entry["inline_sizes"]
        else:
            split = bitmap_bytes(capacity)
            records = self.slab_bytes(slab)[capacity * size :][: split + 2 * capacity].copy()
            freed, sizes = bits(records[:split]), records[split:].view(np.uint16)
        handed = capacity - self.unused.get(slab, 0)
        count = int(entry["state"]) & 0xFFFFFF
        assert not freed[handed:].any(), "a block was freed before it was handed out"
        assert freed.sum() == count < capacity
        assert not count or slab in self.sets[size_class], "freed blocks cannot be found"
        live = np.flatnonzero(~freed[:handed])
        assert (sizes[live] <= size).all()
        return live * size, sizes[live].astype(int)
