"""Changes to a nest from the host. One that fails leaves the nest as it was."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from cunest.errors import DataError, OutOfMemory
from cunest.nests.storage import Storage
from cunest.nests.view_place import Place, Visit, visiting
from cunest.schema.model import Scalar, Type, Vector
from cunest.schema.names import type_name
from cunest.transfer import paths, reach, spans, staging
from cunest.transfer.fitting import Foreign
from cunest.transfer.upload import Adapt, Upload


def assign(place: Place, value: object, adapt: Adapt) -> None:
    """Copy `value` in, and free the storage of the containers that it replaces."""
    storage = place.origin.storage
    with _editing(place) as visit:
        address, owner, around = visit.spot
        old = reach.owned(visit.reader, place.type, address, 1, owner)
        data = _upload(storage, str(place), adapt).inline(value, place.type, address, owner, around)
        _finish(storage, address, data, old)


def append(place: Place, value: object, adapt: Adapt) -> None:
    storage = place.origin.storage
    with _editing(place) as visit:
        vector = _Vector(visit)
        upload = _upload(storage, f"{place}[{vector.size}]", adapt)

        def write(address: int) -> None:
            data = upload.inline(value, vector.type.item, address, None, b"")
            staging.send(storage.device, address, data, storage.device.own_stream)

        vector.grow(1, write)


def extend(place: Place, values: object, adapt: Adapt) -> None:
    storage, name = place.origin.storage, f"{place}.extend(items)"
    device = storage.device
    with _editing(place) as visit:
        vector = _Vector(visit)
        upload = _upload(storage, name, adapt)
        try:
            items = upload.fit(vector.type, values)
        except paths.PLACED_ERRORS as error:
            raise error.__class__(f"{name}: {error}") from None
        if isinstance(items, list | np.ndarray):
            vector.grow(len(items), lambda address: upload.items(items, vector.type, address))
        elif isinstance(items, Foreign) and (array := items.array):
            source, nbytes, stream = array.address, array.nbytes, device.own_stream
            vector.grow(array.size, lambda to: device.copy_within(to, source, nbytes, stream))
        else:
            raise DataError(f"{name}: items are copied, so they cannot be borrowed")


def resize(place: Place, size: int) -> None:
    """New items are zero. Dropped ones free their containers."""
    storage = place.origin.storage
    device = storage.device
    with _editing(place) as visit:
        vector = _Vector(visit)
        item = vector.type.item
        if size >= vector.size:
            nbytes = (size - vector.size) * item.size
            vector.grow(size - vector.size, lambda to: device.zero(to, nbytes, device.own_stream))
            return
        old = reach.owned(visit.reader, item, vector.data + size * item.size, vector.size - size)
        header = struct.pack("3Q", vector.data, size, vector.capacity)
        _finish(storage, visit.spot.address, header, old)


@contextmanager
def _editing(place: Place) -> Iterator[Visit]:
    with visiting(place) as visit:
        if not isinstance(place.type, Scalar):
            place.origin.storage.known.clear()
        yield visit


class _Vector:
    """The checked header of a vector that may change its size."""

    def __init__(self, visit: Visit) -> None:
        place = visit.place
        if not isinstance(place.type, Vector):
            raise DataError(
                f"{place}: only a list or a 1-D array can change its size, not a "
                f"{_kind(place.type)}; assign a new value instead"
            )
        visit.runs()
        self.type = place.type
        self.data, self.size, self.capacity = visit.words()
        self._storage = place.origin.storage
        self._address = visit.spot.address
        if self.data and not self.capacity:
            raise DataError(f"{place}: the array is borrowed, so its size is fixed")

    def grow(self, added: int, write: Callable[[int], None]) -> None:
        """`write` puts the added items at the address that it is given."""
        if not added:
            return
        storage, size, itemsize = self._storage, self.size + added, self.type.item.size
        device = storage.device
        data, capacity = self.data, self.capacity
        if size > capacity:
            data, capacity = self._allocate(size)
        moved = data != self.data
        try:
            write(data + self.size * itemsize)
        except BaseException:
            device.wait(device.own_stream)
            if moved:
                storage.region.free([data])
            raise
        if moved and self.size:
            device.copy_within(data, self.data, self.size * itemsize, device.own_stream)
        old = [self.data] if moved and self.data else []
        _finish(storage, self._address, struct.pack("3Q", data, size, capacity), old)

    def _allocate(self, size: int) -> tuple[int, int]:
        """Doubling keeps a run of appends linear, but must not fail where `size` would fit."""
        region, item = self._storage.region, self.type.item

        def block(capacity: int) -> tuple[int, int]:
            stream = region.device.own_stream
            return spans.place(region, [capacity * item.size], stream, item.align)[0], capacity

        if size < 2 * self.capacity:
            try:
                return block(2 * self.capacity)
            except OutOfMemory:
                pass
        return block(size)


def _kind(type: Type) -> str:
    return "raw pointer" if type_name(type).startswith("array of") else type_name(type)


def _upload(storage: Storage, name: str, adapt: Adapt) -> Upload:
    return Upload(storage.region, storage.device.own_stream, storage.lend, name, adapt)


def _finish(storage: Storage, address: int, data: bytes, old: list[int]) -> None:
    """Write the bytes that make a change visible, then free what they no longer lead to."""
    device = storage.device
    staging.send(device, address, data, device.own_stream)
    device.wait(device.own_stream)
    if old:
        storage.region.free(old)
