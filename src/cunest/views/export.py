"""Hands an array in a nest to another library, through DLPack or the CUDA Array Interface.

Finding the array waits for the nest, so a consumer's stream has nothing left to wait for.
"""

import dataclasses
from typing import Any

from cunest._native import Nest, write_dlpack
from cunest.devices import dlpack
from cunest.devices.arrays import DeviceArray, c_strides
from cunest.interop import strided
from cunest.interop.workspace import Workspace
from cunest.transfer.new_nest import place


def capsule(
    nest: Nest,
    array: DeviceArray,
    stream: object,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """What `__dlpack__` returns. The caller keeps the nest settled."""
    device = nest.device
    here = dlpack.device_of(device)
    there = here if dl_device is None else dlpack.device_named(dl_device)
    if stream is not None and (not isinstance(stream, int) or stream < dlpack.NO_STREAM):
        raise BufferError(f"DLPack's stream is None or an integer from -1 up, not {stream!r}")
    if array.dtype.kind not in dlpack.CODES:
        raise BufferError(f"DLPack has no {array.dtype}; copy it with to_host()")
    size = array.dtype.itemsize
    if there == here:
        array = _copied(nest, array) if copy else array
        if not array.contiguous and any(n % size for n in (array.address, *array.strides)):
            raise BufferError(f"the column is not aligned to {size} bytes; pass copy=True")
    elif there == (dlpack.CPU, 0) and copy is not False:
        host = strided.to_host(device, array)
        array = _packed(array, host.ctypes.data, host)
    else:
        raise BufferError(
            f"the array is on DLPack device {here}, and cannot be shared with {there}"
        )
    versioned = max_version is not None and max_version[0] >= dlpack.VERSION[0]
    flags = dlpack.IS_COPIED if copy or there != here else 0
    kind = dlpack.CODES[array.dtype.kind], 8 * size
    layout = array.address, array.shape, [stride // size for stride in array.strides]
    return write_dlpack(*layout, *kind, there, array.owner, versioned, flags)


def cuda_interface(array: DeviceArray) -> dict[str, Any]:
    return {
        "version": 3,
        "data": (array.address, False),
        "shape": array.shape,
        "strides": None if array.contiguous else array.strides,
        "typestr": array.dtype.str,
        "stream": None,
    }


def _packed(array: DeviceArray, address: int, owner: object) -> DeviceArray:
    strides = c_strides(array.shape, array.dtype.itemsize)
    return dataclasses.replace(array, address=address, strides=strides, owner=owner)


def _copied(source: Nest, array: DeviceArray) -> DeviceArray:
    if not array.nbytes:
        return array
    device = source.device
    nest = Nest(device)
    try:
        with nest.settled():
            (address,) = place(nest, [array.nbytes], device.own_stream)
            if array.contiguous:
                device.copy(address, array.address, array.nbytes, device.own_stream)
            else:
                with Workspace(device, device.own_stream) as work:
                    strided.pack(work, address, array)
            device.synchronize(device.own_stream)
        return _packed(array, address, nest.pin())
    finally:
        nest.close()
