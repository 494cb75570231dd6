"""One nest's untyped memory."""

from __future__ import annotations

import ctypes
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from cunest.backends.streams import waited_for
from cunest.errors import OutOfMemory
from cunest.heap._native import Lease
from cunest.heap.arena import Arena
from cunest.heap.format import (
    CONTROL_SLABS,
    FIRST_CONTROL_SLAB,
    SLAB_BYTES,
    SLABS,
    SPARE_SET,
    ZONE_SLABS,
    Directory,
    Nest,
    Page,
    slabs_for,
)
from cunest.heap.service import Words, service_of

# Its own generator, since a program may seed the shared one.
_tags = random.Random()


class Region:
    """Apart from `prepare`, its methods are for times when no kernel is using the nest."""

    def __init__(self, arena: Arena, limit: int | None) -> None:
        self.arena = arena
        self.device = arena.device
        self.limit = limit
        self.open_span: Any = None
        """Where the host last packed blocks. The transfer layer owns it."""
        self.prepared = False
        """Whether the nest's state on the device is up to date."""
        self._pool = arena.pool
        self._most = SLABS if limit is None else min(limit // SLAB_BYTES, SLABS)
        self._started = False
        self._uncleared: list[int] = []
        self._last_sent: Directory | None = None  # kept, since its copy may still be queued
        self._floor = 0
        self._reclaim_above = 4 * SLAB_BYTES
        self._lease = self._open()
        self.owner = self._lease.owner
        self.slab = self.owner % SLABS
        self.mailbox = arena.mailroom.boxes[self.slab - FIRST_CONTROL_SLAB]

    @property
    def reserved_bytes(self) -> int:
        return self._pool.held(self.slab) * SLAB_BYTES

    @property
    def room(self) -> int:
        """Slabs that the limit leaves."""
        return self._most - self._pool.held(self.slab)

    def runs(self) -> list[tuple[int, int]]:
        """The first slab and the length of each run of data slabs."""
        return self._pool.runs(self.slab)

    def take(self, slabs: int) -> int:
        """The first slab of a new run. The caller writes an entry for each, or gives it back."""
        if slabs >= self.room and slabs < self._most:
            self.reclaim(keep=0)
        return self._take(slabs)

    def give_back(self, first: int, slabs: int) -> None:
        self._pool.give_back(self.slab, first, slabs)

    def prepare(self, stream: int) -> None:
        """Queue what the host has to tell the next kernel. Nests that no kernel uses never do."""
        device, address = self.device, self.arena.address_of(self.slab)
        if not self._started:
            device.zero(address, ctypes.sizeof(Nest), stream)
        self._pool.revoke(self.slab)
        self._uncleared += self._pool.new_pages(self.slab)
        for page in self._uncleared:
            device.zero(self.arena.address_of(page), ctypes.sizeof(Page), stream)
        self._last_sent = directory = Directory(self.owner)
        zone = 0
        for zone, page in self._pool.pages(self.slab):
            directory.pages[zone] = page
        directory.zone_words = zone // 64 + 1
        used = Directory.pages.offset + 4 * (zone + 1)
        device.copy_in(address + Nest.directory.offset, ctypes.addressof(directory), used, stream)
        self._uncleared.clear()
        self._started = self.prepared = True

    def reserve(self, nbytes: int) -> None:
        """Make `nbytes` spare, and keep as much from `reclaim`."""
        wanted = slabs_for(nbytes)
        if wanted > self._most:
            raise OutOfMemory(f"cannot reserve {nbytes:,} bytes: {self._bound(wanted)}")
        # Near the limit, it gets what is left beside a page for each zone that it may touch.
        most = self.room - self.room // ZONE_SLABS - 2
        missing = min(wanted - len(self._spare_slabs(self._pages())), most)
        floor, self._floor = self._floor, wanted
        if missing > 0:
            try:
                service = service_of(self.arena)
                first = self._take(missing)
            except BaseException:
                self._floor = floor
                raise
            self.prepare_now()
            service.stock(self.slab, first, missing)

    def reclaim(self, keep: int | None = None) -> None:
        """Return spare slabs to the pool, but for the lowest `keep`: by default, those reserved."""
        if not self._started:
            return
        self.drain_cursors()
        pages = self._pages()
        spare = self._spare_slabs(pages)[self._floor if keep is None else keep :]
        for zone, (address, page) in pages.items():
            leaving = np.zeros(ZONE_SLABS, bool)
            start, end = np.searchsorted(spare, (zone * ZONE_SLABS, (zone + 1) * ZONE_SLABS))
            if start < end:
                leaving[spare[start:end] % ZONE_SLABS] = True
                # Out of every set, since a class's may still list a slab that has become spare.
                sets = np.ctypeslib.as_array(page.slabs)
                sets &= ~np.packbits(leaving, bitorder="little").view(np.uint64)
                self.arena.write(address, page)
        for run in np.split(spare, np.flatnonzero(np.diff(spare) != 1) + 1):
            if len(run):
                self.give_back(int(run[0]), len(run))
        self._reclaim_above = self.reserved_bytes // 4 * 5 + SLAB_BYTES

    def drain_cursors(self) -> None:
        self.prepare_now()
        service_of(self.arena).drain_cursors(self.slab)

    def free(self, addresses: Sequence[int] | Words) -> None:
        """Free live blocks."""
        if len(addresses):
            self.prepare_now()
            service_of(self.arena).free(np.asarray(addresses, np.uint64))
            # The host takes only new slabs, so those that it empties must go back now and then.
            if self.reserved_bytes > self._reclaim_above:
                self.reclaim()

    def totals(self) -> tuple[int, int]:
        """How many blocks are live, and their bytes."""
        runs = self.runs()
        return service_of(self.arena).totals(self.owner, runs) if runs else (0, 0)

    def blocks(self) -> tuple[Words, Words]:
        """The address and size of each live block, by address."""
        return service_of(self.arena).blocks(self.owner, self.runs())

    def failed_allocations(self) -> int:
        if not self._started:
            return 0
        state = Nest()
        self.arena.read(state, self.arena.address_of(self.slab))
        return int(state.failed_allocations)

    def failure(self) -> OutOfMemory:
        """The error for what the mailbox reports. It is reported once."""
        box = self.mailbox
        if box.timed_out:
            cause = (
                "the host did not answer in time, as under a debugger or a profiler; "
                "call nest.reserve(nbytes) before the launch"
            )
        else:
            cause = self._bound(slabs_for(box.failed_bytes))
            if self.limit and SLAB_BYTES < box.failed_bytes < self.limit:
                cause += "; a block needs its room in one piece, which another try may find"
        box.failed = box.timed_out = 0
        self.prepared = False  # a grant may have come too late
        return OutOfMemory(f"a kernel could not allocate {box.failed_bytes:,} bytes: {cause}")

    def close(self) -> None:
        self._lease.close()

    def _open(self) -> Lease:
        if self._most < 1:
            raise OutOfMemory(
                f"a nest takes at least {SLAB_BYTES:,} bytes, and its limit is {self.limit:,}"
            )
        tag = _tags.getrandbits(41)
        lease = Lease(self._pool, tag, self._most)
        if not lease.owner:
            self.arena.relieve()
            lease = Lease(self._pool, tag, self._most)
        if not lease.owner:
            raise OutOfMemory(
                f"cannot open a nest: {self.device.name} is out of memory, or has reached the "
                f"limit of {CONTROL_SLABS:,} open nests; close some, or free memory elsewhere"
            )
        return lease

    def _take(self, slabs: int) -> int:
        first = None
        if slabs <= self.room:
            first = self._pool.take(self.slab, slabs)
            if first is None:
                self.arena.relieve()
                first = self._pool.take(self.slab, slabs)
        self.prepared = False
        if first is None:
            raise OutOfMemory(f"cannot take {slabs * SLAB_BYTES:,} bytes: {self._bound(slabs)}")
        return first

    def _bound(self, slabs: int) -> str:
        """What kept the nest from growing by `slabs`."""
        held = f"the nest holds {self.reserved_bytes:,} bytes"
        if self.limit is not None and slabs + slabs // ZONE_SLABS + 1 >= self.room:
            return f"{held}, and its limit is {self.limit:,}"
        limit = "no limit" if self.limit is None else f"a limit of {self.limit:,}"
        return (
            f"{held} with {limit}, and {self.device.name} "
            f"({self.device.total_memory:,} bytes) has too little left"
        )

    def prepare_now(self) -> None:
        if not self.prepared:
            with waited_for(self.device) as stream:
                self.prepare(stream)

    def _pages(self) -> dict[int, tuple[int, Page]]:
        """The address and a copy of each zone's page."""
        self.prepare_now()
        pages = {}
        for zone, slab in self._pool.pages(self.slab):
            pages[zone] = address, page = self.arena.address_of(slab), Page()
            self.arena.read(page, address)
        return pages

    @staticmethod
    def _spare_slabs(pages: dict[int, tuple[int, Page]]) -> np.typing.NDArray[np.intp]:
        found = [np.empty(0, np.intp)]
        for zone, (_, page) in pages.items():
            bits = np.unpackbits(np.frombuffer(page.slabs[SPARE_SET], np.uint8), bitorder="little")
            found.append(np.flatnonzero(bits) + zone * ZONE_SLABS)
        return np.concatenate(found)
