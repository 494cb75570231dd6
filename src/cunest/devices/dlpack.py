"""DLPack capsules: reading another library's, and making our own."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

import numpy as np

from cunest import _native
from cunest.errors import ArgumentError

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
"""Values of `DLDeviceType`."""

VERSION = (1, 0)
NO_STREAM = -1

_READ_ONLY, _IS_COPIED = 1, 2
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_CODES = {kind: code for code, kind in _KINDS.items()}


class Tensor(NamedTuple):
    """A `DLTensor`. `strides` count bytes, and None means C order."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    dtype: np.dtype[Any]
    readonly: bool


def device_of(device: _native.Device) -> tuple[int, int]:
    """What `__dlpack_device__` says of memory on `device`."""
    return (CUDA, device.index) if device.is_gpu else (CPU, 0)


def device_named(pair: tuple[Any, int]) -> tuple[int, int]:
    """Another library's name for a device. Its kind may be an enum that is not an integer."""
    kind, index = pair
    return int(kind.value if isinstance(kind, enum.Enum) else kind), int(index)


def read(capsule: object) -> Tensor:
    """Describe a capsule's tensor, which stays valid as long as the capsule is kept.

    The capsule is not marked as used, so its own destructor calls the producer's deleter.
    """
    address, shape, strides, code, bits, lanes, flags = _native.read_dlpack(capsule)
    if code not in _KINDS or lanes != 1 or bits % 8 or (code == 5 and bits < 64):
        name = "bfloat16" if code == 4 else f"DLPack type {code} of {lanes} x {bits} bits"
        raise ArgumentError(f"an array of {name} has no cunest type; convert it first")
    dtype = np.dtype(f"{_KINDS[code]}{bits // 8}")
    steps = tuple([step * dtype.itemsize for step in strides]) or None
    return Tensor(address, tuple(shape), steps, dtype, bool(flags & _READ_ONLY))


def write(
    tensor: Tensor,
    device: tuple[int, int],
    owner: object,
    max_version: tuple[int, int] | None,
    *,
    copied: bool,
) -> object:
    """A capsule for a C-contiguous `tensor`. It keeps `owner` until the consumer lets go."""
    address, shape, _, dtype, _ = tensor
    versioned = max_version is not None and max_version[0] >= VERSION[0]
    described = address, shape, _CODES[dtype.kind], 8 * dtype.itemsize, device
    return _native.write_dlpack(*described, owner, versioned, _IS_COPIED * copied)
