"""Copies of NumPy arrays and bytes to and from a device."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest._native import MAX_PACKED_SLABS, SLAB_BYTES, Device
from cunest.devices.arrays import DeviceArray


def send_array(
    device: Device, target: int, array: NDArray[Any], dtype: np.dtype[Any], stream: int
) -> None:
    """Send an array of any strides whose values fit `dtype`, with no copy of the whole."""
    if array.dtype == dtype and array.flags.c_contiguous:
        device.send(target, array, stream)
        return
    with np.errstate(over="ignore"):
        for piece in np.nditer(
            array,
            flags=["buffered", "external_loop", "zerosize_ok"],
            op_dtypes=dtype,
            order="C",
            casting="unsafe",
            buffersize=MAX_PACKED_SLABS * SLAB_BYTES // dtype.itemsize,
        ):
            data = np.ascontiguousarray(piece)
            device.send(target, data, stream)
            target += data.nbytes


def to_host(device: Device, array: DeviceArray, stream: int) -> NDArray[Any]:
    """A copy of a device array of any strides, to be converted and range-checked on the host."""
    lowest, nbytes = array.extent
    if not nbytes:
        return np.empty(array.shape, array.dtype)
    data = np.empty(nbytes, np.uint8)
    device.receive(data, lowest, stream)
    return np.ndarray(array.shape, array.dtype, data, array.address - lowest, array.strides)


def read_words(device: Device, source: int, count: int, stream: int) -> list[int]:
    """Signed integers of 64 bits."""
    data = bytearray(8 * count)
    device.receive(data, source, stream)
    return memoryview(data).cast("q").tolist()
