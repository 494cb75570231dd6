"""Copies of a device array whose rows are contiguous, and lie at any distance from each other.

A kernel packs the rows, so only they cross the bus.
"""

from typing import Any

from numpy.typing import NDArray

from cunest._native import Device, new_array
from cunest.devices.arrays import DeviceArray
from cunest.interop.workspace import Slots, Workspace


def to_host(device: Device, array: DeviceArray) -> NDArray[Any]:
    values = new_array(array.dtype, array.shape)
    if array.size and array.contiguous:
        device.receive(values, array.address, device.own_stream)
    elif array.size:
        with Workspace(device, device.own_stream) as work:
            packed = work.scratch(array.nbytes)
            pack(work, packed, array)
            device.receive(values, packed, work.stream)
    return values


def from_host(device: Device, array: DeviceArray, values: NDArray[Any]) -> None:
    """One kernel writes all of `values`, so an interrupt leaves the old ones or the new."""
    if array.size:
        with Workspace(device, device.own_stream) as work:
            slots, rows, each = _rows_of(array)
            work.copy(slots, Slots(work.sent(values), each), rows, each)


def pack(work: Workspace, target: int, array: DeviceArray) -> None:
    slots, rows, each = _rows_of(array)
    work.copy(Slots(target, each), slots, rows, each)


def _rows_of(array: DeviceArray) -> tuple[Slots, int, int]:
    rows, stride = (array.shape[0], array.strides[0]) if array.shape else (1, 0)
    return Slots(array.address, stride), rows, array.nbytes // rows
