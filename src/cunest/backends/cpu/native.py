"""The executor's C interface. The structures mirror emulator/executor/legacy.cpp."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, Structure, c_bool, c_char, c_char_p, c_size_t, c_uint, c_void_p
from functools import cache, lru_cache
from typing import Any

from cunest.compile.cpu.lines import Line, first_line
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


class Config(Structure):
    _fields_ = (
        ("grid", Index),
        ("block", Index),
        ("shared", c_uint),
        ("padded_shared", c_uint),
        ("workers", c_uint),
        ("gather", c_bool),
    )


class Stack(Structure):
    _fields_ = (("image", c_void_p), ("image_bytes", c_size_t), ("offsets", Trace))

    def line(self) -> Line | None:
        if not self.image:
            return None
        return _line(ctypes.string_at(self.image, self.image_bytes), (*filter(None, self.offsets),))


_line = lru_cache(maxsize=64)(first_line)


class Variable(Structure):
    _fields_ = (("address", c_size_t), ("size", c_size_t))


class Fault(Structure):
    _fields_ = (
        ("kind", c_char * 24),
        ("text", c_char * 320),
        ("thread", Index),
        ("block", Index),
        ("at", Stack),
        ("allocated", Stack),
        ("freed", Stack),
    )


@cache
def executor() -> ctypes.CDLL:
    """Its calls release the GIL."""
    library = ctypes.CDLL(str(LIBRARY))
    signatures: dict[str, tuple[Any, ...]] = {
        "load": (c_void_p, c_char_p, c_size_t, POINTER(Fault)),
        "unload": (None, c_void_p),
        "kernel": (POINTER(Entry), c_void_p, c_char_p),
        "variable": (Variable, c_void_p, c_char_p),
        "launch": (c_bool, c_void_p, POINTER(Entry), POINTER(Config), c_char_p, POINTER(Fault)),
        "allocation_site": (Stack, c_size_t),
    }
    for name, types in signatures.items():
        function = getattr(library, f"cunest_cpu_{name}")
        function.restype, function.argtypes = types[0], types[1:]
    return library
