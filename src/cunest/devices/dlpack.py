"""DLPack's names for devices, types and flags. bindings/dlpack.cpp reads and makes capsules."""

import enum
from typing import Any

import numpy as np

from cunest import _native
from cunest.errors import ArgumentError

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
"""Values of `DLDeviceType`."""

VERSION = (1, 0)
NO_STREAM = -1
READ_ONLY, IS_COPIED = 1, 2

_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
CODES = {kind: code for code, kind in _KINDS.items()}


def device_of(device: _native.Device) -> tuple[int, int]:
    """What `__dlpack_device__` says of memory on `device`."""
    return (CUDA, device.index) if device.is_gpu else (CPU, 0)


def device_named(pair: tuple[Any, int]) -> tuple[int, int]:
    """Another library's name for a device. Its kind may be an enum that is not an integer."""
    kind, index = pair
    return int(kind.value if isinstance(kind, enum.Enum) else kind), int(index)


def dtype_of(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    if code not in _KINDS or lanes != 1 or bits % 8 or (code == 5 and bits < 64):
        name = "bfloat16" if code == 4 else f"DLPack type {code} of {lanes} x {bits} bits"
        raise ArgumentError(f"an array of {name} has no cunest type; convert it first")
    return np.dtype(f"{_KINDS[code]}{bits // 8}")
