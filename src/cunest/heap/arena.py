"""A device's arena: its address range, its pool of slabs and the thread that grows nests."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
from collections.abc import Callable

from cunest.backends.protocol import Device
from cunest.backends.streams import waited_for
from cunest.compile.recipe import Program
from cunest.errors import OutOfMemory
from cunest.heap import _native
from cunest.heap.format import ARENA_BYTES, ENTRY, SLAB_SHIFT, Context, Mailroom


class Arena:
    """It lasts as long as the process. After `fork`, the child's copy is `inherited`."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.inherited = False
        self._pinned = device.pinned(ctypes.sizeof(Mailroom))
        ctypes.memset(self._pinned.address, 0, ctypes.sizeof(Mailroom))
        self.mailroom = Mailroom.from_address(self._pinned.address)
        self.pool = _native.Pool(
            device.driver_calls(), device.index, device.total_memory, self._pinned.address
        )
        self.base = self.pool.base
        if not self.base:
            raise OutOfMemory(
                f"cannot reserve {ARENA_BYTES >> 30} GiB of addresses for {device.name}; "
                "they take no memory, so raise any limit on address space (ulimit -v)"
            )
        if device.sanitized:
            self.pool.commit_ahead()
        self.grower = _native.Grower(self.pool)
        self.relieve: Callable[[], None] = lambda: None
        """Set by the layer that knows which nests are idle: frees all the slabs that it can."""

    def holder(self, address: int) -> int:
        """The owner word of the nest that holds `address`, or 0."""
        offset = address - self.base
        return self.pool.holder(offset >> SLAB_SHIFT) if 0 <= offset < ARENA_BYTES else 0

    def trim(self) -> None:
        if not self.device.sanitized:
            self.pool.trim()

    def address_of(self, slab: int) -> int:
        return self.base + (slab << SLAB_SHIFT)

    def entry_address(self, slab: int) -> int:
        """Where the slab table has that slab's entry."""
        return self.base + ARENA_BYTES + slab * ENTRY.itemsize

    def attach(self, program: Program) -> int:
        """Tell a program where the heap is. Gives the address of its slots for launch owners."""
        address, _ = program.variable("cunest_context")
        self.write(address, Context(self.base, self._pinned.address))
        return address + Context.owners.offset

    def read(self, target: ctypes.Structure, address: int) -> None:
        with waited_for(self.device) as stream:
            self.device.copy_out(ctypes.addressof(target), address, ctypes.sizeof(target), stream)

    def write(self, address: int, source: ctypes.Structure) -> None:
        with waited_for(self.device) as stream:
            self.device.copy_in(address, ctypes.addressof(source), ctypes.sizeof(source), stream)


_arenas: dict[Device, Arena] = {}
_lock = threading.Lock()


def arena_of(device: Device) -> Arena:
    arena = _arenas.get(device)
    if arena is None:
        with _lock:
            arena = _arenas.get(device) or Arena(device)
            _arenas[device] = arena
            # Never destroyed: a running kernel may still write to its pinned memory, and after
            # `fork` its thread cannot be joined.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(arena))
    return arena


def arenas() -> list[Arena]:
    return list(_arenas.values())


@atexit.register
def _stop_growers() -> None:
    """The thread must be out of the driver before the driver shuts down."""
    for arena in arenas():
        arena.grower.stop()


def _disown() -> None:
    global _lock
    _lock = threading.Lock()
    for arena in arenas():
        arena.inherited = True
    _arenas.clear()


os.register_at_fork(after_in_child=_disown)
