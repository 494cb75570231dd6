"""Pointer-holding data on CUDA GPUs: one deep copy up, a fast in-kernel malloc, one copy back."""

from cunest._native import memory_in_use, synchronize, trim
from cunest.devices.arrays import borrow
from cunest.devices.select import backend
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
from cunest.kernels.graph import Graph
from cunest.kernels.module import Module
from cunest.nest import Nest, from_offsets, to_device, zeros
from cunest.schema.markers import (
    Bag,
    HostOnly,
    Ref,
    Rows,
    column,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    length,
    ndim,
    u8,
    u16,
    u32,
    u64,
)

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "Bag",
    "ClosedError",
    "CompileError",
    "DataError",
    "Error",
    "Graph",
    "HostOnly",
    "KernelError",
    "Module",
    "Nest",
    "OutOfMemory",
    "PointerError",
    "Ref",
    "Rows",
    "SchemaError",
    "backend",
    "borrow",
    "column",
    "f16",
    "f32",
    "f64",
    "from_offsets",
    "i8",
    "i16",
    "i32",
    "i64",
    "length",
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
