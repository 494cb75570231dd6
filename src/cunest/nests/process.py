"""Calls that concern every nest of the process."""

from __future__ import annotations

from contextlib import suppress

from cunest.errors import ClosedError
from cunest.heap.arena import arenas
from cunest.nests.janitor import janitor
from cunest.nests.launching import unraised
from cunest.nests.storage import relieve, storages


def synchronize() -> None:
    """Wait for the work of every nest, and raise the first pending error."""
    for storage in storages():
        with suppress(ClosedError), storage.settled():
            continue
        storage.wait()
    janitor.collect()
    while unraised:
        unraised.pop(0).raise_once()


def memory_in_use() -> int:
    """The bytes reserved by open nests, and by closed ones that an export still holds."""
    return sum(storage.bytes_in_use() for storage in storages())


def trim() -> None:
    """Give pooled memory back to the driver, with what idle nests hold beyond their `reserve`."""
    relieve()
    for arena in arenas():
        arena.trim()
