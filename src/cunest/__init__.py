"""Pointer-holding data on CUDA GPUs: one deep copy up, a fast in-kernel malloc, one copy back."""

from cunest.backends.arrays import borrow
from cunest.backends.select import backend
from cunest.errors import (
    ArgumentError,
    ClosedError,
    CompileError,
    DataError,
    Error,
    KernelError,
    OutOfMemory,
    PointerError,
    SchemaError,
)
from cunest.interop import arrow as _arrow
from cunest.interop import dask as _dask
from cunest.interop import image as _image
from cunest.interop import ragged as _ragged
from cunest.interop.ragged import from_offsets
from cunest.kernels.module import Module
from cunest.nests import hooks as _hooks
from cunest.nests.nest import to_device, zeros
from cunest.nests.process import memory_in_use, synchronize, trim
from cunest.schema.markers import (
    Bag,
    Ref,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    ndim,
    u8,
    u16,
    u32,
    u64,
)

_hooks.from_arrow = _arrow.from_arrow
_hooks.to_arrow = _arrow.to_arrow
_hooks.flatten = _ragged.flatten
_hooks.reduce = _image.reduce
_dask.register_serialisers_when_needed()

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "Bag",
    "ClosedError",
    "CompileError",
    "DataError",
    "Error",
    "KernelError",
    "Module",
    "OutOfMemory",
    "PointerError",
    "Ref",
    "SchemaError",
    "backend",
    "borrow",
    "f16",
    "f32",
    "f64",
    "from_offsets",
    "i8",
    "i16",
    "i32",
    "i64",
    "memory_in_use",
    "ndim",
    "synchronize",
    "to_device",
    "trim",
    "u8",
    "u16",
    "u32",
    "u64",
    "zeros",
]
