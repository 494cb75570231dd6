"""Pointer-holding data on CUDA GPUs: one deep copy up, a fast in-kernel malloc, one copy back."""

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
from cunest.kernels.module import Module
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
    "f16",
    "f32",
    "f64",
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
