"""Views among the values that are assigned into a nest, which is locked meanwhile."""

import struct
from collections.abc import Callable
from typing import Any

from cunest._native import Nest
from cunest.errors import DataError
from cunest.schema.layout import difference
from cunest.schema.model import Map, Pointer, Struct, Type, Union
from cunest.schema.names import type_name
from cunest.schema.walk import item_type
from cunest.transfer.fitting import Foreign
from cunest.views.index import part_of
from cunest.views.place import Place, visiting


class _Locked(Exception):
    """Another thread has the nest of a view, and may be waiting for the one that is changed."""


class Sources:
    """The views that one change to `nest` reads."""

    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        self._copies: dict[int, tuple[object, object]] = {}

    def run(self, change: Callable[[], None]) -> None:
        """A change that fails leaves no trace, so it can give up its lock and start again."""
        while True:
            try:
                return change()
            except _Locked as locked:
                (view,) = locked.args
            self._copies[id(view)] = view, view.to_host()

    def stand_in(self, view: Any, place: Place, leading: tuple[int, ...], type: Type) -> object:
        """A pointer that is given a view of its own nest points at it. Any other view is copied."""
        nest = place.origin.nest
        if nest is self._nest and isinstance(type, Pointer) and type.extent != "c-string":
            return _pointer_to(place, leading, type)
        if nest is self._nest and isinstance(type, Union):
            for tag, member in enumerate(type.members, type.nullable):
                if isinstance(member, Pointer) and member.target == place.type:
                    with visiting(place) as visit:
                        pointer = struct.pack("Q", visit.location.address)
                    return Foreign(pointer.ljust(type.tag_offset, b"\0") + bytes([tag]))
        return self.copy_of(view, place)

    def copy_of(self, view: Any, place: Place) -> object:
        if id(view) in self._copies:
            return self._copies[id(view)][1]
        with place.origin.nest.settled(may_block=False) as reader:
            if reader is None:
                raise _Locked(view)
            return view.to_host()


def _pointer_to(source: Place, leading: tuple[int, ...], type: Pointer) -> Foreign:
    item: Type
    shape: tuple[int, ...]
    with visiting(source) as visit:
        if isinstance(source.type, Struct | Map):
            address, item, shape, fits = visit.location.address, source.type, (1,), True
        else:
            address, item, shape, _ = part_of(visit, leading)[0]
            # Only in C does an array stand for a pointer to its first item.
            fits = not isinstance(item, Struct) or item.reflected
    if not fits or difference(item_type(type), item):
        raise DataError(f"expected {type_name(type)}, got a view of {type_name(source.type)}")
    return Foreign(struct.pack("Q", address), shape)
