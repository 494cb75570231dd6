"""Other libraries' device arrays, taken through DLPack or the CUDA Array Interface.

The CPU back end takes any DLPack array in host memory as a device array, such as a PyTorch tensor,
except those that could never be on a GPU: NumPy's and Arrow's. So a program that passes there does
not fail on CUDA for want of a `to_device`.
"""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cunest._native import Device, read_dlpack
from cunest.devices import dlpack
from cunest.devices.streams import DEFAULT_STREAM, LEGACY_STREAM, PER_THREAD_STREAM, handle_of
from cunest.errors import ArgumentError, Error

_HOST_ONLY = (np.ndarray, np.generic, list, tuple, int, float, str, bytes, type(None))
_CUDA_KINDS = (dlpack.CUDA, dlpack.CUDA_MANAGED)
_REFUSALS = (BufferError, KeyError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True, slots=True)
class DeviceArray:
    """Memory that a kernel can use as long as this object is kept. `strides` count bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    readonly: bool
    owner: object
    copied: bool = False
    """Whether the producer has handed over a copy, so that writes would be lost."""
    producer: int | None = None
    """The stream that must be held back until the array's use has ended, if it names one."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def contiguous(self) -> bool:
        """Whether the elements lie end to end in C order."""
        packed = c_strides(self.shape, self.dtype.itemsize)
        if self.strides == packed or self.size == 0:
            return True
        return all(
            n == 1 or a == b for n, a, b in zip(self.shape, self.strides, packed, strict=True)
        )

    @property
    def extent(self) -> tuple[int, int]:
        """The lowest address of any element, and the bytes from there to the end of the highest."""
        if self.size == 0:
            return self.address, 0
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        lowest = self.address + sum(reach for reach in reaches if reach < 0)
        return lowest, sum(map(abs, reaches)) + self.dtype.itemsize


@dataclass(frozen=True, slots=True)
class Borrowed:
    """A device array that a nest is to alias. See `borrow`."""

    array: object


def borrow(array: object) -> Borrowed:
    """Mark a contiguous device array, so that an upload aliases it and does not copy it.

    The nest keeps the array alive. Kernels may change its elements, but not its size.
    """
    if isinstance(array, Borrowed):
        return array
    if not _may_be_on_device(array):
        raise ArgumentError(
            f"borrow takes a device array (DLPack or CUDA Array Interface), "
            f"got {type(array).__name__}; without borrow, host data is copied"
        )
    return Borrowed(array)


def device_array(obj: object, device: Device, stream: int) -> DeviceArray | None:
    """`obj` as an array on `device`, or None if it is not a device array.

    Work queued in `stream` afterwards sees what the array's producer had queued.
    """
    if not _may_be_on_device(obj):
        return None
    try:
        if hasattr(obj, "__dlpack_device__"):
            return _from_dlpack(obj, device, stream)
        return _from_cuda_interface(obj, device, stream)
    except Error:
        raise
    except _REFUSALS as error:
        raise _not_shared(obj, error) from error


def is_host_array(obj: object) -> bool:
    """Whether something for which `device_array` gave None is an array all the same."""
    return not isinstance(obj, np.generic) and any(
        hasattr(obj, name) for name in ("__array__", "__dlpack__", "__arrow_c_array__")
    )


def describe_array(obj: object) -> tuple[np.dtype[Any], int] | None:
    """The dtype and number of dimensions of a possible device array, borrowed or not."""
    array: Any = obj.array if isinstance(obj, Borrowed) else obj
    if not _may_be_on_device(array):
        return None
    try:
        if not hasattr(array, "__dlpack_device__"):
            interface = array.__cuda_array_interface__
            return np.dtype(interface["typestr"]), len(interface["shape"])
        tensor = _array_in(*_capsule(array, None))
    except Error:
        raise
    except _REFUSALS as error:
        raise _not_shared(array, error) from error
    return tensor.dtype, tensor.ndim


def as_integer(value: Any) -> int | None:
    """None if it is none. Every array has `__index__`, but few can give one."""
    try:
        return operator.index(value)
    except TypeError:
        return None


def c_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    strides = []
    for length in reversed(shape):
        strides.append(itemsize)
        itemsize *= length
    return tuple(reversed(strides))


def _may_be_on_device(obj: object) -> bool:
    if isinstance(obj, _HOST_ONLY) or hasattr(obj, "__arrow_c_array__"):
        return False
    return hasattr(obj, "__dlpack_device__") or hasattr(obj, "__cuda_array_interface__")


def _from_dlpack(obj: Any, device: Device, stream: int) -> DeviceArray | None:
    kind, index = dlpack.device_named(obj.__dlpack_device__())
    if not device.is_gpu:
        if kind in _CUDA_KINDS:
            raise _on_gpu(obj)
        return _array_in(*_capsule(obj, None)) if kind == dlpack.CPU else None
    if kind not in _CUDA_KINDS:
        return None
    if kind == dlpack.CUDA and index != device.index:
        raise _on_other_gpu(obj, index, device)
    # PyTorch refuses the per-thread stream, which waits for the legacy one by itself.
    is_default = stream in (DEFAULT_STREAM, PER_THREAD_STREAM)
    return _array_in(*_capsule(obj, LEGACY_STREAM if is_default else stream))


def _array_in(capsule: object, refused: bool) -> DeviceArray:
    """The capsule is not marked as used, so its own destructor calls the producer's deleter."""
    address, lengths, steps, code, bits, lanes, flags = read_dlpack(capsule)
    shape, dtype = tuple(lengths), dlpack.dtype_of(code, bits, lanes)
    strides = tuple([step * dtype.itemsize for step in steps]) or c_strides(shape, dtype.itemsize)
    readonly, copied = bool(flags & dlpack.READ_ONLY), refused or bool(flags & dlpack.IS_COPIED)
    return DeviceArray(address, shape, strides, dtype, readonly, capsule, copied)


def _capsule(obj: Any, stream: int | None) -> tuple[object, bool]:
    """Also whether the producer has refused to share its own memory."""
    # PyTorch may keep a sign beside the memory, and exports such a tensor without it.
    if hasattr(obj, "resolve_neg") and obj.is_neg():
        raise _not_shared(obj, "its negative bit is set; pass tensor.resolve_neg()")
    export = functools.partial(obj.__dlpack__, stream=stream)
    refused = False
    try:
        return export(max_version=dlpack.VERSION, copy=False), False
    except (BufferError, ValueError):
        refused = True
    except TypeError:
        pass  # it is from before that keyword, and so never copies
    try:
        return export(max_version=dlpack.VERSION), refused
    except TypeError:
        return export(), refused


def _from_cuda_interface(obj: Any, device: Device, stream: int) -> DeviceArray:
    if not device.is_gpu:
        raise _on_gpu(obj)
    interface = obj.__cuda_array_interface__
    dtype = np.dtype(interface["typestr"])
    if interface.get("mask") is not None:
        raise ArgumentError(f"the {type(obj).__name__} has a mask; fill its missing values first")
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise ArgumentError(f"a device array of {dtype} has no cunest type; convert it first")
    address, readonly = interface["data"]
    shape = tuple(interface["shape"])
    strides = tuple(interface.get("strides") or c_strides(shape, dtype.itemsize))
    if address and math.prod(shape):
        _check_pointer(obj, address, device)
    producer = None
    if (named := interface.get("stream")) not in (None, stream or LEGACY_STREAM):
        device.check_stream(producer := handle_of(named))
        device.order(stream, producer)
    return DeviceArray(address or 0, shape, strides, dtype, bool(readonly), obj, False, producer)


def _check_pointer(obj: object, address: int, device: Device) -> None:
    """The CUDA Array Interface does not say which GPU holds the memory, so ask the driver."""
    if (index := device.device_of(address)) < 0:
        raise ArgumentError(f"the {type(obj).__name__} does not point at memory that CUDA knows")
    if index != device.index:
        raise _on_other_gpu(obj, index, device)


def _not_shared(obj: object, reason: object) -> ArgumentError:
    return ArgumentError(f"the {type(obj).__name__} cannot be shared: {reason}")


def _on_gpu(obj: object) -> ArgumentError:
    return ArgumentError(
        f"the {type(obj).__name__} is on a GPU, and cunest is using its CPU back end; "
        f"move it to the host, or set CUNEST_BACKEND=cuda"
    )


def _on_other_gpu(obj: object, index: int, device: Device) -> ArgumentError:
    return ArgumentError(
        f"the {type(obj).__name__} is on GPU {index}, and this call uses GPU {device.index}"
    )
