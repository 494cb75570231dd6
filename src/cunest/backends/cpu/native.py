"""The executor's C interface. The structures mirror cpu/abi.hpp and the headers of emulator."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, Structure, c_bool, c_char, c_char_p, c_size_t, c_uint, c_void_p
from functools import cache

from cunest.compile.recipe import LIBRARY_DIR

MAX_SHARED = 227 << 10


LIBRARY = LIBRARY_DIR / "libcunest_cpu.so"

Index = c_uint * 3
Trace = c_size_t * 24


class Entry(Structure):
    _fields_ = (
        ("call", c_void_p),
        ("body", c_void_p),
        ("builtins", c_void_p),
        ("param_bytes", c_uint),
        ("max_block", c_uint),
    )


class Request(Structure):
    _fields_ = (
        ("entry", POINTER(Entry)),
        ("params", c_char_p),
        ("grid", Index),
        ("block", Index),
        ("shared", c_uint),
        ("workers", c_uint),
        ("gather", c_uint),
        ("checks", c_void_p),
    )


class Site(Structure):
    _fields_ = (("binary", c_size_t), ("trace", Trace))


class Extent(Structure):
    _fields_ = (("start", c_size_t), ("size", c_size_t))


class ModuleChecks(Structure):
    _fields_ = (
        ("serial", c_size_t),
        ("image", Extent),
        ("context", c_void_p),
        ("variables", POINTER(Extent)),
        ("variable_count", c_size_t),
        ("shared", POINTER(Extent)),
        ("shared_count", c_size_t),
        ("thread_index", c_size_t),
    )


class Fault(Structure):
    _fields_ = (
        ("kind", c_char * 24),
        ("text", c_char * 320),
        ("address", c_size_t),
        ("thread", Index),
        ("block", Index),
        ("trace", Trace),
        ("allocated", POINTER(Site)),
        ("freed", POINTER(Site)),
    )


@cache
def executor() -> ctypes.CDLL:
    """Its calls release the GIL."""
    library = ctypes.CDLL(str(LIBRARY))
    library.cunest_cpu_launch.argtypes = (POINTER(Request), POINTER(Fault))
    library.cunest_cpu_launch.restype = c_bool
    library.cunest_cpu_allocation_site.argtypes = (c_size_t,)
    library.cunest_cpu_allocation_site.restype = POINTER(Site)
    return library
