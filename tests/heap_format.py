"""The validator's own statement of `cunest/heap/format.hpp`, which explains it."""

import ctypes
from ctypes import c_uint16, c_uint32, c_uint64

import numpy as np

GRANULE, SLAB_BYTES, SLABS, ZONE_SLABS = 16, 1 << 16, 1 << 22, 1 << 12
ARENA_BYTES, ZONES = SLABS * SLAB_BYTES, SLABS // ZONE_SLABS
CLASSES, SHARDS = 36, 128
SPARE_SET, SETS = CLASSES, CLASSES + 1
PACKED, LARGE, TAIL = 64, 65, 66
MAX_PACKED_SLABS = 16
MARK_START, MARK_FREED = 0x80, 0x40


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

    _fields_ = (
        ("owner", c_uint64),
        ("zone_words", c_uint32),
        ("held", c_uint32),
        ("limited", c_uint32),
        ("pages", c_uint32 * ZONES),
    )


class Nest(ctypes.Structure):
    _fields_ = (
        ("home_page", Page),
        ("failed_allocations", c_uint64),
        ("refusal", c_uint64),
        ("stocked", c_uint64 * (SHARDS // 64)),
        ("moving", c_uint32),
        ("lock", c_uint32),
        ("no_optional_growth", c_uint32),
        ("growing_launch", c_uint32),
        ("saves_spares", c_uint32),
        ("raising", c_uint32),
        ("directory", Directory),
        ("zones", c_uint64 * (ZONES // 64) * SETS),
        ("list_samples", c_uint64 * 16),
        ("progress", c_uint64 * 4),
        ("cursors", c_uint64 * CLASSES * SHARDS),
    )


ENTRY = np.dtype(Slab)
