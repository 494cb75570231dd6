"""Copies between ordinary host memory and a device, through pinned buffers that are reused."""

from __future__ import annotations

import collections
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest.backends.arrays import DeviceArray
from cunest.backends.protocol import Device, Fence
from cunest.backends.streams import drain
from cunest.heap.format import ENTRY, MAX_PACKED_SLABS, SLAB_BYTES
from cunest.transfer import _native

WINDOW_BYTES = MAX_PACKED_SLABS * SLAB_BYTES
"""A window's data. The table entries of as many slabs follow it in the same stage."""

_WINDOW_STAGE_BYTES = WINDOW_BYTES + MAX_PACKED_SLABS * ENTRY.itemsize
_MOST_WINDOWS = 128
_BULK_BYTES = 8 << 20
_MOST_BULK = 6


class Stage:
    """A host buffer. One with no `fence` is not pinned, and is not kept for reuse."""

    __slots__ = ("__weakref__", "address", "fence", "memory", "view")

    def __init__(self, memory: object, address: int, view: memoryview, fence: Fence | None) -> None:
        self.memory = memory
        self.address = address
        self.view = view
        self.fence = fence


class StagePool:
    """Stages of one size, of which only `most` are pinned at a time.

    It needs no lock, since each step on a deque is atomic. A stage that an interrupt keeps from
    coming back is freed, and no longer counts.
    """

    def __init__(self, device: Device, nbytes: int, most: int) -> None:
        self.nbytes = nbytes
        self._device = device
        self._most = most
        self._pinned: weakref.WeakSet[Stage] = weakref.WeakSet()
        self._idle: collections.deque[Stage] = collections.deque()
        self._in_flight: collections.deque[Stage] = collections.deque()

    def take(self) -> Stage:
        if stage := _pop(self._idle):
            return stage
        if stage := _pop(self._in_flight):
            assert stage.fence
            if stage.fence.done():
                return stage
            if len(self._pinned) >= self._most:
                stage.fence.wait()
                return stage
            self._in_flight.appendleft(stage)
        if len(self._pinned) >= self._most:
            plain = np.empty(self.nbytes, np.uint8)
            return Stage(plain, plain.ctypes.data, plain.data, None)
        pinned = self._device.pinned(self.nbytes)
        stage = Stage(pinned, pinned.address, pinned.view.cast("B"), self._device.fence())
        self._pinned.add(stage)
        return stage

    def give_back(self, stage: Stage, busy_in: int | None = None) -> None:
        """`busy_in` is the stream that has copies of the stage queued, if one has."""
        if stage.fence is None:
            if busy_in is not None:
                self._device.wait(busy_in)
        elif busy_in is None:
            self._idle.appendleft(stage)
        else:
            stage.fence.record(busy_in)
            self._in_flight.append(stage)


def _pop(stages: collections.deque[Stage]) -> Stage | None:
    try:
        return stages.popleft() if stages else None
    except IndexError:
        return None


_pools: dict[tuple[Device, int], StagePool] = {}


def _pool(device: Device, nbytes: int, most: int) -> StagePool:
    key = device, nbytes
    return _pools.get(key) or _pools.setdefault(key, StagePool(device, nbytes, most))


def window_pool(device: Device) -> StagePool:
    return _pool(device, _WINDOW_STAGE_BYTES, _MOST_WINDOWS)


def _pool_for(device: Device, nbytes: int) -> StagePool:
    return window_pool(device) if nbytes <= WINDOW_BYTES else _pool(device, _BULK_BYTES, _MOST_BULK)


def _bytes_of(buffer: Any) -> memoryview:
    view = memoryview(buffer)
    return view.cast("B") if view.nbytes else memoryview(b"")


def send(device: Device, target: int, source: Any, stream: int) -> None:
    """Queue a copy of a C-contiguous buffer, which may be changed as soon as this returns."""
    data = _bytes_of(source)
    pool = _pool_for(device, len(data))
    for start in range(0, len(data), pool.nbytes):
        piece = data[start : start + pool.nbytes]
        stage = pool.take()
        _native.copy(stage.view, piece)
        device.copy_in(target + start, stage.address, len(piece), stream)
        pool.give_back(stage, stream)


def send_array(
    device: Device, target: int, array: NDArray[Any], dtype: np.dtype[Any], stream: int
) -> None:
    """`send` for an array of any strides whose values fit `dtype`, with no copy of the whole."""
    if array.dtype == dtype and array.flags.c_contiguous:
        send(device, target, array.reshape(-1).view(np.uint8), stream)
        return
    with np.errstate(over="ignore"):
        for piece in np.nditer(
            array,
            flags=["buffered", "external_loop", "zerosize_ok"],
            op_dtypes=dtype,
            order="C",
            casting="unsafe",
            buffersize=WINDOW_BYTES // dtype.itemsize,
        ):
            data = np.ascontiguousarray(piece).view(np.uint8)
            send(device, target, data, stream)
            target += len(data)


def receive(device: Device, target: Any, source: int, stream: int) -> None:
    """Fill a C-contiguous buffer from the device. The next pieces travel while one is copied."""
    data = _bytes_of(target)
    pool = _pool_for(device, len(data))
    travelling: collections.deque[tuple[Stage, memoryview]] = collections.deque()

    def land() -> None:
        stage, piece = travelling[0]
        if stage.fence:
            stage.fence.wait()
        else:
            device.wait(stream)
        _native.copy(piece, stage.view[: len(piece)])
        pool.give_back(travelling.popleft()[0])

    try:
        for start in range(0, len(data), pool.nbytes):
            stage, piece = pool.take(), data[start : start + pool.nbytes]
            travelling.append((stage, piece))
            device.copy_out(stage.address, source + start, len(piece), stream)
            if stage.fence:
                stage.fence.record(stream)
            if len(travelling) == 3:
                land()
        while travelling:
            land()
    except BaseException:
        drain(device, stream)
        raise


def to_host(device: Device, array: DeviceArray, stream: int) -> NDArray[Any]:
    """A copy of a device array of any strides, to be converted and range-checked on the host."""
    lowest, nbytes = array.extent
    data = np.empty(nbytes, np.uint8)
    receive(device, data, lowest, stream)
    if not nbytes:
        return np.empty(array.shape, array.dtype)
    return np.ndarray(array.shape, array.dtype, data, array.address - lowest, array.strides)


def read(device: Device, source: int, nbytes: int, stream: int) -> bytes:
    data = bytearray(nbytes)
    receive(device, data, source, stream)
    return bytes(data)
