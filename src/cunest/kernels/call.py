"""What one launch learns as its arguments are bound."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from cunest.backends.arrays import DeviceArray
from cunest.backends.protocol import DEFAULT_STREAM, Device
from cunest.backends.select import get_device
from cunest.nests.nest import Nest, parts
from cunest.nests.storage import Storage
from cunest.nests.view import View
from cunest.nests.view_access import describe, elements_of, path_of
from cunest.nests.view_index import ROOT

T = TypeVar("T")

_ON_DEVICE = (Nest, View)
_SEARCH_DEPTH = 4  # of by-value structs, which a mistaken argument could make endless


class Call:
    """The nests that a launch uses, and what must stay alive until it ends."""

    __slots__ = ("_place", "args", "exposed", "keep", "owner", "storages", "stream")

    def __init__(self, args: tuple[object, ...], stream: object, owner: object) -> None:
        self._place: tuple[Device, int] | None = None
        self.args = args
        self.owner = owner
        self.stream = stream
        self.storages: list[Storage] = []
        self.keep: list[DeviceArray] = []
        self.exposed: list[tuple[Storage, bool]] = []
        """Nests in which the kernel may move data, and whether that includes the root's own."""

    def device_and_stream(self) -> tuple[Device, int]:
        """Where the launch will run: with its first nest, or else on the current device."""
        if self._place is None:
            first = next(_nests_in((*self.args, self.owner)), None)
            device = get_device() if first is None else storage_of(first).device
            stream = DEFAULT_STREAM if self.stream is None else device.stream_handle(self.stream)
            self._place = device, stream
        return self._place


def storage_of(x: Nest | View) -> Storage:
    return parts(x)[0] if isinstance(x, Nest) else describe(x)[0]


def remembered(storage: Storage, x: Nest | View, find: Callable[[Any], T]) -> T:
    """`find(x)`, which reads the device and so waits, unless nothing can have moved `x` since.

    So a loop of launches on the same arrays waits once at most.
    """
    path = path_of(x)
    if path is None:
        return find(x)
    key = ROOT if not path and find is elements_of else (find, *path)
    found: T | None = storage.known.get(key)
    if found is None:
        with storage.settled():
            found = storage.known[key] = find(x)
    return found


def forget_moved(storage: Storage, with_root: bool) -> None:
    """Call this after the launch, so that no other thread can remember an older address."""
    if with_root:
        storage.known.clear()
    elif len(storage.known) > (ROOT in storage.known):
        for key in [key for key in list(storage.known) if key != ROOT]:
            storage.known.pop(key, None)


def _nests_in(values: Iterable[Any], depth: int = 0) -> Iterator[Nest | View]:
    for value in values:
        if isinstance(value, _ON_DEVICE):
            yield value
        elif hasattr(value, "__dataclass_fields__") and depth < _SEARCH_DEPTH:
            fields = dataclasses.fields(value)
            yield from _nests_in((getattr(value, f.name, None) for f in fields), depth + 1)
