"""The parts of `cunest/heap/format.hpp` that Python reads and writes. That file explains them."""

from __future__ import annotations

import ctypes
from ctypes import c_uint8, c_uint16, c_uint32, c_uint64

import numpy as np

from cunest.heap import _native

GRANULE = _native.kGranule
SLAB_SHIFT = _native.kSlabShift
SLAB_BYTES = 1 << SLAB_SHIFT
SLABS = _native.kSlabs
ARENA_BYTES = SLABS * SLAB_BYTES
FIRST_CONTROL_SLAB = _native.kFirstControlSlab
CONTROL_SLABS = SLABS - FIRST_CONTROL_SLAB

CLASSES = _native.kClasses
SHARDS = _native.kShards
SPARE_SET = CLASSES
SETS = CLASSES + 1
ZONE_SLABS = 1 << _native.kZoneShift
ZONES = SLABS // ZONE_SLABS
OWNER_SLOTS = _native.kOwnerSlots

PACKED = _native.kPacked
LARGE = _native.kLarge
TAIL = _native.kTail
MAX_PACKED_SLABS = _native.kMaxPackedSlabs
LARGEST_PACKED = _native.kLargestPacked
MARK_START = _native.kMarkStart
MARK_FREED = _native.kMarkFreed


def slabs_for(nbytes: int) -> int:
    return -(-nbytes // SLAB_BYTES)


class Slab(ctypes.Structure):
    _fields_ = (
        ("state", c_uint32),
        ("link", c_uint32),
        ("owner", c_uint64),
        ("bytes", c_uint64),
        ("length", c_uint64),
        ("inline_bits", c_uint32 * 8),
        ("inline_sizes", c_uint16 * 32),
    )


class Page(ctypes.Structure):
    _fields_ = (("slabs", c_uint64 * 64 * SETS), ("chunks", c_uint64 * (SETS + 1)))


class Directory(ctypes.Structure):
    """The members of a `Nest` that the host writes."""

    _fields_ = (("owner", c_uint64), ("zone_words", c_uint32), ("pages", c_uint32 * ZONES))


class Nest(ctypes.Structure):
    _fields_ = (
        ("home_page", Page),
        ("failed_allocations", c_uint64),
        ("refusal", c_uint64),
        ("stocked", c_uint64 * (SHARDS // 64)),
        ("moving", c_uint32),
        ("lock", c_uint32),
        ("sated", c_uint32),
        ("restless", c_uint32),
        ("directory", Directory),
        ("zones", c_uint64 * (ZONES // 64) * SETS),
        ("padding", c_uint64 * 2),
        ("cursors", c_uint64 * CLASSES * SHARDS),
    )


class Mailbox(ctypes.Structure):
    _fields_ = (
        ("grant", c_uint32 * 4),
        ("asked", c_uint32),
        ("answered", c_uint32),
        ("installed", c_uint32),
        ("wanted", c_uint32),
        ("failed_bytes", c_uint64),
        ("failed", c_uint32),
        ("timed_out", c_uint32),
        ("padding", c_uint64 * 2),
    )


class Fault(ctypes.Structure):
    _fields_ = (
        ("a", c_uint64),
        ("b", c_uint64),
        ("thread", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("kind", c_uint32),
    )


class Mailroom(ctypes.Structure):
    _fields_ = (
        ("generation", c_uint32),
        ("fault", Fault),
        ("padding", c_uint64),
        ("bells", c_uint8 * (CONTROL_SLABS // 64)),
        ("boxes", Mailbox * CONTROL_SLABS),
    )


class Context(ctypes.Structure):
    _fields_ = (("arena", c_uint64), ("mailroom", c_uint64), ("owners", c_uint32 * OWNER_SLOTS))


ENTRY = np.dtype(Slab)

assert _native.sizes() == {s.__name__: ctypes.sizeof(s) for s in (Nest, Page, Slab, Mailroom)}
