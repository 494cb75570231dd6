"""DLPack capsules: reading another library's, and making our own."""

from __future__ import annotations

import ctypes
import enum
import struct
from typing import Any, NamedTuple

import numpy as np

from cunest.backends.protocol import Device
from cunest.errors import ArgumentError

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
"""Values of `DLDeviceType`."""

VERSION = (1, 0)
NO_STREAM = -1

_TENSOR = struct.Struct("PiiiBBHPPQ")
_HEADER = struct.Struct("IIPPQ")
_DEVICE_OFFSET = 8
_FLAGS_BEFORE_TENSOR = 8
_READ_ONLY, _IS_COPIED = 1, 2
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}

# Prototypes of our own: `ctypes.pythonapi` shares its functions' signatures with every library.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(NamedTuple):
    """A `DLTensor`. `strides` count bytes, and None means C order."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    dtype: np.dtype[Any]
    readonly: bool


def device_of(device: Device) -> tuple[int, int]:
    """What `__dlpack_device__` says of memory on `device`."""
    return (CUDA, device.index) if device.kind == "cuda" else (CPU, 0)


def device_named(pair: tuple[Any, int]) -> tuple[int, int]:
    """Another library's name for a device. Its kind may be an enum that is not an integer."""
    kind, index = pair
    return int(kind.value if isinstance(kind, enum.Enum) else kind), int(index)


def read(capsule: object) -> Tensor:
    """Describe a capsule's tensor, which stays valid as long as the capsule is kept.

    The capsule is not marked as used, so its own destructor calls the producer's deleter.
    """
    address, flags = _find_tensor(capsule)
    readonly = bool((flags or 0) & _READ_ONLY)
    data, _, _, ndim, code, bits, lanes, shape, strides, offset = _TENSOR.unpack(
        ctypes.string_at(address, _TENSOR.size)
    )
    if code not in _KINDS or lanes != 1 or bits % 8 or (code == 5 and bits < 64):
        name = "bfloat16" if code == 4 else f"DLPack type {code} of {lanes} x {bits} bits"
        raise ArgumentError(f"an array of {name} has no cunest type; convert it first")
    dtype = np.dtype(f"{_KINDS[code]}{bits // 8}")
    steps = tuple([step * dtype.itemsize for step in _integers(strides, ndim)]) if strides else None
    return Tensor((data or 0) + offset, _integers(shape, ndim), steps, dtype, readonly)


def write(
    tensor: Tensor,
    device: tuple[int, int],
    owner: object,
    max_version: tuple[int, int] | None,
    *,
    copied: bool,
) -> object:
    """A capsule for `tensor`. It keeps `owner` alive until the consumer lets go.

    NumPy makes the capsule, from an array that is never read, and then the device is corrected.
    That gives a native deleter, which is safe on any thread and while Python shuts down.
    """
    array = np.asarray(_Described(tensor, owner))
    versioned = max_version is not None and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    capsule = array.__dlpack__(max_version=max_version) if versioned else array.__dlpack__()
    address, flags = _find_tensor(capsule)
    if copied and flags is not None:
        ctypes.c_uint64.from_address(address - _FLAGS_BEFORE_TENSOR).value = flags | _IS_COPIED
    (ctypes.c_int32 * 2).from_address(address + _DEVICE_OFFSET)[:] = list(device)
    if tensor.address == 0:
        # NumPy takes no null pointer, so it was given a stand-in.
        ctypes.c_void_p.from_address(address).value = None
    return capsule


class _Described:
    def __init__(self, tensor: Tensor, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.address or id(self), tensor.readonly),
            "shape": tensor.shape,
            "strides": tensor.strides,
            "typestr": tensor.dtype.str,
        }


def _find_tensor(capsule: object) -> tuple[int, int | None]:
    """The address of the `DLTensor`, and its flags if the capsule has a version."""
    name = _capsule_name(capsule) if type(capsule).__name__ == "PyCapsule" else None
    if name == b"dltensor":
        return _capsule_pointer(capsule, name), None
    if name != b"dltensor_versioned":
        raise ArgumentError("__dlpack__ did not return an unused DLPack capsule")
    address = _capsule_pointer(capsule, name)
    major, _, _, _, flags = _HEADER.unpack(ctypes.string_at(address, _HEADER.size))
    if major != VERSION[0]:
        raise ArgumentError(f"the array uses DLPack {major}, and cunest reads DLPack {VERSION[0]}")
    return address + _HEADER.size, flags


def _integers(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"{count}q", ctypes.string_at(address, 8 * count)) if count else ()
