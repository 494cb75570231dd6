"""Fetches the slabs that a walk over a nest asks for, and explains the pointers that it refuses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from cunest.backends.streams import drain
from cunest.heap.format import ARENA_BYTES, ENTRY, FIRST_CONTROL_SLAB, MAX_PACKED_SLABS, SLAB_BYTES
from cunest.heap.region import Region
from cunest.schema.model import Enum
from cunest.transfer import _native, staging
from cunest.transfer.fitting import member_of
from cunest.transfer.staging import WINDOW_BYTES, Stage

Loans: TypeAlias = Sequence[tuple[int, int]]
"""The address and size of each array that a nest has borrowed."""

_GROUP = MAX_PACKED_SLABS
_FETCHES_BEFORE_GUESSING = 8


class SlabSource:
    """The device side of `Mirror` in native/transfer/mirror.hpp. `with` gives a reader on it.

    Slabs come one at a time, so a short path through a large nest moves little. Where a walk keeps
    asking within a group of slabs, or has used the group before it, the group's rest comes too.
    """

    __slots__ = ("_asked", "_fetched", "_filled", "_loans", "_pool", "_region", "_rooms", "_stages")

    def __init__(self, region: Region, loans: Loans) -> None:
        self._region = region
        self._loans = loans
        self._rooms: dict[int, int] | None = None
        self._pool = staging.window_pool(region.device)
        self._stages: list[Stage] = []
        self._filled = _GROUP
        self._fetched: set[int] = set()
        self._asked: dict[int, int] = {}

    def __enter__(self) -> _native.Reader:
        return _native.Reader(self, self._region.arena.base, self._region.owner)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if error is not None:
            drain(self._region.device, self._region.device.own_stream)
        while self._stages:
            self._pool.give_back(self._stages.pop())

    def fetch(self, slab: int) -> tuple[int, int, int]:
        """How many slabs came, from `slab` on, and the host addresses of them and their entries."""
        if not self._holds(slab):
            return 0, 0, 0
        count = 1
        if len(self._fetched) >= _FETCHES_BEFORE_GUESSING and self._is_dense_at(slab // _GROUP):
            while (slab + count) % _GROUP and self._is_missing(slab + count):
                count += 1
        if self._filled + count > _GROUP:
            self._stages.append(self._pool.take())
            self._filled = 0
        host, device, arena = self._stages[-1].address, self._region.device, self._region.arena
        data = host + self._filled * SLAB_BYTES
        entries = host + WINDOW_BYTES + self._filled * ENTRY.itemsize
        stream = device.own_stream
        device.copy_out(data, arena.address_of(slab), count * SLAB_BYTES, stream)
        if slab < FIRST_CONTROL_SLAB:
            device.copy_out(entries, arena.entry_address(slab), count * ENTRY.itemsize, stream)
        self._filled += count
        self._fetched.update(range(slab, slab + count))
        self._asked[slab // _GROUP] = self._asked.get(slab // _GROUP, 0) + count
        device.wait(stream)
        return count, data, entries

    def _holds(self, slab: int) -> bool:
        region = self._region
        if slab >= FIRST_CONTROL_SLAB:
            return slab == region.slab
        return region.arena.holder(region.arena.address_of(slab)) == region.owner

    def _is_missing(self, slab: int) -> bool:
        return slab not in self._fetched and self._holds(slab)

    def _is_dense_at(self, group: int) -> bool:
        return self._asked.get(group, 0) >= 2 or self._asked.get(group - 1, 0) >= _GROUP // 2

    def receive(self, target: memoryview, address: int) -> None:
        device = self._region.device
        staging.receive(device, target, address, device.own_stream)

    def borrowed_room(self, address: int) -> int:
        """The bytes from `address` to the end of a borrowed array, or -1 if it is in none."""
        if self._rooms is None:
            self._rooms = dict(sorted(self._loans))
        if address in self._rooms:
            return self._rooms[address]
        ends = (start + size for start, size in self._loans if start <= address <= start + size)
        return max(ends, default=address - 1) - address

    def explain(self, address: int, freed: bool) -> str:
        arena = self._region.arena
        if freed:
            return f"{address:#x} points to memory that has been freed"
        if not 0 <= address - arena.base < ARENA_BYTES:
            return (
                f"{address:#x} is not in any nest: it is a host pointer, memory from another "
                f"allocator, or was never set"
            )
        holder = arena.holder(address)
        if holder == self._region.owner:
            return f"{address:#x} is not in a live block with room for it"
        if not holder:
            return f"{address:#x} points to memory that has been freed, or whose nest was closed"
        return (
            f"{address:#x} points into another nest; launch the kernel that allocates it with "
            f"owner= set to this nest"
        )

    def unlisted_member(self, type: Enum, number: int) -> object:
        return member_of(type, number)
