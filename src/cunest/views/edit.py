"""Changes to a nest from the host. One that fails or is interrupted leaves the nest as it was."""

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from cunest._native import Moves, Nest, Writer, header
from cunest.devices.code import provide_service
from cunest.errors import DataError, OutOfMemory, PointerError
from cunest.schema.model import Union, Vector
from cunest.schema.names import type_name
from cunest.schema.walk import is_array_pointer, is_flat
from cunest.transfer import download, paths
from cunest.transfer.fitting import Foreign
from cunest.transfer.upload import Adapt, Upload
from cunest.views.moving import may_point_into, pointers_into, refuse_lost_members
from cunest.views.place import Place, Visit, visiting


def assign(place: Place, value: object, adapt: Adapt) -> None:
    """Copy `value` in, and free the storage of the containers that it replaces."""
    with visiting(place) as visit, writer_for(place) as writer:
        edit = Edit(visit, writer, adapt)
        at = visit.location
        old = download.owned(visit.reader, place.type, at.address, 1, at.owner)
        upload = edit.upload()
        if isinstance(place.type, Union):
            with suppress(PointerError):  # the edit may be what repairs a bad tag
                upload.live = visit.member()
        data = upload.inline(value, place.type, at.address, at.owner, at.around)
        refuse_lost_members(visit, data)
        edit.finish(data, old)


def append(place: Place, value: object, adapt: Adapt) -> None:
    insert(place, sys.maxsize, value, adapt)


def extend(place: Place, values: object, adapt: Adapt) -> None:
    name = ".extend(items)"
    with visiting(place) as visit, writer_for(place) as writer:
        edit = Edit(visit, writer, adapt)
        vector, upload = _Vector(edit), edit.upload(name)
        try:
            items = upload.fit(vector.type, values)
        except paths.PLACED_ERRORS as error:
            raise error.__class__(f"{place}{name}: {error}") from None
        if isinstance(items, list | np.ndarray):
            vector.grow(len(items), lambda address: upload.items(items, vector.type, address))
        elif isinstance(items, Foreign) and (array := items.array):
            source, nbytes = array.address, array.nbytes
            vector.grow(array.size, lambda to: edit.device.copy(to, source, nbytes, edit.stream))
        else:
            raise DataError(f"{place}{name}: items are copied, so they cannot be borrowed")


def resize(place: Place, size: int) -> None:
    """New items are zero. Dropped ones free their containers."""
    with visiting(place) as visit, writer_for(place) as writer:
        edit = Edit(visit, writer, None)
        vector = _Vector(edit)
        item, added = vector.type.item, size - vector.size
        if added >= 0:
            vector.grow(added, lambda to: edit.device.zero(to, added * item.size, edit.stream))
        else:
            old = download.owned(edit.visit.reader, item, vector.data + size * item.size, -added)
            edit.finish(header(vector.data, [size], vector.capacity), old)


def insert(place: Place, index: int, value: object, adapt: Adapt) -> None:
    with visiting(place) as visit, writer_for(place) as writer:
        edit = Edit(visit, writer, adapt)
        vector = _Vector(edit)
        at = slice(index, None).indices(vector.size)[0]
        upload = edit.upload(f"[{at}]")

        def write(address: int) -> None:
            data = upload.inline(value, vector.type.item, address, None, b"")
            edit.device.send(address, data, edit.stream)

        if at == vector.size:
            return vector.grow(1, write)
        vector.rebuild([range(at), write, range(at, vector.size)], [])


def remove(place: Place, index: slice) -> None:
    """The items free their containers."""
    with visiting(place) as visit, writer_for(place) as writer:
        edit = Edit(visit, writer, None)
        vector = _Vector(edit)
        rows = range(vector.size)[index]
        if not (rows := rows[::-1] if rows.step < 0 else rows):
            return
        gaps = [rows] if rows.step == 1 else [range(row, row + 1) for row in rows]
        item, ends = vector.type.item, [0, *(gap.stop for gap in gaps)]
        starts = (vector.data + gap.start * item.size for gap in gaps)
        owned = map(functools.partial(download.owned, visit.reader, item), starts, map(len, gaps))
        old = [block for blocks in owned for block in blocks]
        if len(rows) == vector.size - rows[0]:
            return edit.finish(header(vector.data, [rows[0]], vector.capacity), old)
        vector.rebuild([*map(range, ends, [*(gap.start for gap in gaps), vector.size])], old)


def free_unreached(nest: Nest) -> int:
    with nest.settled():
        if blocks := download.unreached(nest):
            nest.note(Moves.ALL)
            with Writer(nest, nest.device.own_stream) as writer:
                writer.apply(nest.address, b"", blocks, True, [], 0)
    return len(blocks)


class Edit:
    """Nothing that it adds to the nest stays, unless it is finished."""

    def __init__(self, visit: Visit, writer: Writer, adapt: Adapt | None) -> None:
        self.visit, self.writer, self._adapt = visit, writer, adapt
        self.device = visit.place.origin.nest.device
        self.stream = self.device.own_stream
        type = visit.place.type
        self.may_dangle = not is_flat(type) and may_point_into(visit.place.origin.types(), type)
        if not (self.may_dangle or is_flat(type)):
            writer.use_holes()

    def upload(self, suffix: str = "") -> Upload:
        place = self.visit.place
        name = functools.partial("{}{}".format, place, suffix)
        return Upload(place.origin.nest, self.writer, self.stream, name, self._adapt)

    def finish(
        self, data: bytes, old: list[list[int]], followers: Sequence[int] = (), shift: int = 0
    ) -> None:
        """Write the place's new bytes, and free the blocks that it no longer leads to."""
        self.prepare(bool(old))
        address = self.visit.location.address
        self.writer.apply(address, data, old, self.may_dangle, followers, shift)

    def prepare(self, frees: bool) -> None:
        """For the moment before a change is applied."""
        if frees:
            provide_service(self.device)
        self.visit.forget_paths()


def writer_for(place: Place) -> Writer:
    return Writer(place.origin.nest, place.origin.nest.device.own_stream)


class _Vector:
    """The checked header of a vector that may change its size."""

    def __init__(self, edit: Edit) -> None:
        visit, place = edit.visit, edit.visit.place
        if not isinstance(place.type, Vector):
            kind = "raw pointer" if is_array_pointer(place.type) else type_name(place.type)
            raise DataError(
                f"{place}: only a list or a 1-D array can change its size, not a "
                f"{kind}; assign a new value instead"
            )
        visit.runs()
        self.type = place.type
        self.data, self.size, self.capacity = visit.words()
        self._edit = edit
        if self.data and not self.capacity:
            raise DataError(f"{place}: the array is borrowed, so its size is fixed")

    def grow(self, added: int, write: Callable[[int], None]) -> None:
        """`write` puts the added items at the address that it is given."""
        if not added:
            return
        edit, size, itemsize = self._edit, self.size + added, self.type.item.size
        data, capacity = self.data, self.capacity
        if size > capacity:
            data, capacity = self._allocate(size)
        write(data + self.size * itemsize)
        grown = header(data, [size], capacity)
        if data == self.data or not self.data:
            return edit.finish(grown, [])
        edit.device.copy(data, self.data, self.size * itemsize, edit.stream)
        followers = pointers_into(edit.visit, self.data, self.capacity, data, size)
        edit.finish(grown, [[self.data, self.capacity * itemsize]], followers, data - self.data)

    def rebuild(self, parts: list[range | Callable[[int], None]], old: list[list[int]]) -> None:
        """Put runs of old items, and new ones, in a new block, so that one write makes the change.

        The first run starts at 0, and is the only one whose items keep their indices.
        """
        edit, itemsize, kept = self._edit, self.type.item.size, parts[0]
        assert isinstance(kept, range)
        size = sum(len(part) if isinstance(part, range) else 1 for part in parts)
        data, capacity = (
            self._allocate(size) if size > self.capacity else self._block(self.capacity)
        )
        to = data
        for part in parts:
            if not isinstance(part, range):
                part(to)
            elif part:
                source = self.data + part.start * itemsize
                edit.device.copy(to, source, len(part) * itemsize, edit.stream)
            to += itemsize * (len(part) if isinstance(part, range) else 1)
        moved = self.data + len(kept) * itemsize
        if pointers_into(edit.visit, moved, self.size - len(kept), data, size):
            raise DataError(
                f"{edit.visit.place}: pointers lead into the items that would move; hold the items "
                f"by pointer, as cn.Ref[{type_name(self.type.item)}] does, or point by index"
            )
        followers = pointers_into(edit.visit, self.data, len(kept), data, size)
        old = [*old, [self.data, self.capacity * itemsize]]
        edit.finish(header(data, [size], capacity), old, followers, data - self.data)

    def _block(self, capacity: int) -> tuple[int, int]:
        item = self.type.item
        return self._edit.writer.place([capacity * item.size], item.align)[0], capacity

    def _allocate(self, size: int) -> tuple[int, int]:
        """Doubling keeps a run of appends linear, but must not fail where `size` would fit."""
        if size < 2 * self.capacity:
            try:
                return self._block(2 * self.capacity)
            except OutOfMemory:
                pass
        return self._block(size)
