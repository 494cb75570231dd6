"""Nests, and the calls that make them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, SupportsIndex

from cunest.backends.arrays import describe_array
from cunest.backends.select import get_device
from cunest.errors import ArgumentError
from cunest.nests import hooks
from cunest.nests.storage import Storage, whole_number
from cunest.nests.view import copy_of, own_type, view_of, write
from cunest.nests.view_index import ROOT, elements_in
from cunest.nests.view_place import Origin, Place
from cunest.schema.annotations import shared, type_of
from cunest.schema.infer import infer
from cunest.schema.model import NdArray, Type, Vector
from cunest.schema.names import type_name
from cunest.transfer.download import download
from cunest.transfer.reach import unreached
from cunest.transfer.upload import upload, zeroed


@dataclass(frozen=True)
class Stats:
    """`live_bytes` counts sizes as asked for; `reserved_bytes`, all that the nest holds."""

    live_blocks: int
    live_bytes: int
    reserved_bytes: int
    failed_allocations: int


@dataclass(frozen=True)
class Leak:
    """A live block that the root does not reach. Checked kernels record where it was allocated."""

    address: int
    size: int
    file: str | None = None
    line: int | None = None


class Nest:
    """One root value on a device, and all the memory under it. `to_device` and `zeros` make one."""

    __slots__ = ("__weakref__", "_address", "_storage", "_type")

    def __init__(self, storage: Storage, type: Type | None, address: int) -> None:
        self._storage = storage
        self._type = type
        self._address = address
        storage.rootless = type is None

    @property
    def device(self) -> int:
        """The number of the nest's device."""
        return self._storage.device.index

    @property
    def root(self) -> Any:
        """A live view of the root value. It can be assigned, as a view's fields can."""
        return view_of(self._storage, self._root_type(), self._address, keeper=self)

    @root.setter
    def root(self, value: object) -> None:
        write(Place(Origin(self._storage, "root", self), self._root_type(), self._address), value)

    def to_host(self) -> Any:
        """A deep copy of the root, with all that kernels have added."""
        storage = self._storage
        with storage.settled():
            return download(storage.region, self._root_type(), self._address, storage.borrowed)

    def to_arrow(self) -> Any:
        """A copy of a list: a `pyarrow.Table` if its items are structs, else a `pyarrow.Array`."""
        return hooks.to_arrow(self)

    def stats(self) -> Stats:
        region = self._storage.region
        with self._storage.settled():
            return Stats(*region.totals(), region.reserved_bytes, region.failed_allocations())

    def leaks(self) -> list[Leak]:
        """The live blocks that the root does not reach."""
        storage = self._storage
        with storage.settled():
            blocks = unreached(storage.region, self._type, self._address, storage.borrowed)
        site = storage.device.allocation_site
        return [Leak(address, size, *(site(address) or ())) for address, size in blocks]

    def reserve(self, nbytes: int) -> None:
        """Set `nbytes` aside now, so that kernels need not wait for growth."""
        nbytes = whole_number("nbytes", nbytes)
        with self._storage.settled():
            self._storage.region.reserve(nbytes)

    def synchronize(self) -> None:
        """Wait for the nest's work, and raise any error that it left."""
        with self._storage.settled():
            pass

    def close(self) -> None:
        """Free everything, once queued work has ended. Does not wait."""
        self._storage.close()

    def __enter__(self) -> Self:
        self._storage.check_open()
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        try:
            # An exception on its way out is not replaced, nor kept waiting for a kernel.
            if kind is None and not self._storage.closed:
                self.synchronize()
        finally:
            self.close()

    def __del__(self) -> None:
        self._storage.close()

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return hooks.reduce(self, int(protocol))

    def __repr__(self) -> str:
        what = "no root" if self._type is None else type_name(self._type)
        storage = self._storage
        if storage.closed or storage.arena.inherited:
            return f"<cunest nest of {what}, closed>"
        place = f"{storage.device.kind}:{self.device}"
        return f"<cunest nest of {what} on {place}, {storage.bytes_in_use():,} bytes reserved>"

    def _root_type(self) -> Type:
        self._storage.check_open()
        if self._type is None:
            raise ArgumentError("module.heap has no root; see its blocks with leaks() or stats()")
        return self._type


def parts(nest: Nest) -> tuple[Storage, Type | None, int]:
    """A nest's storage, and the type and address of its root."""
    return nest._storage, nest._type, nest._address


@contextmanager
def filling(limit: int | None, device: object, stream: object) -> Iterator[tuple[Storage, int]]:
    """A new storage and the handle of the stream to fill it in. It is closed if that fails."""
    target = get_device(device)
    handle = target.stream_handle(stream)
    storage = Storage(target, limit)
    try:
        with storage.queued(handle):
            yield storage, handle
    except BaseException:
        storage.close()
        raise


def to_device(
    value: object,
    type: object = None,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest:
    """Deep-copy `value` into a new nest. `value` may be changed as soon as this returns.

    `type`, such as `list[Trace]`, is needed only where the value does not tell. `limit` caps the
    bytes that the nest reserves.
    """
    if hasattr(value, "__arrow_c_array__") or hasattr(value, "__arrow_c_stream__"):
        nest: Nest = hooks.from_arrow(value, type, limit, device, stream)
        return nest
    layout = (own_type(value) or infer(value, describe_array)) if type is None else type_of(type)
    with filling(limit, device, stream) as (storage, handle):
        root = upload(storage.region, value, layout, handle, storage.lend, copy_of)
    return _filled(storage, layout, *root)


def zeros(
    type: object,
    n: int | None = None,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest:
    """A nest of one zeroed `type`, or of a list of `n` of them.

    Zero bytes are an empty container and a null pointer.
    """
    layout = type_of(type)
    if n is not None:
        n = whole_number("n", n)
    with filling(limit, device, stream) as (storage, handle):
        root = zeroed(storage.region, layout, n, handle)
    return _filled(storage, layout if n is None else shared(Vector(layout)), *root)


def _filled(storage: Storage, type: Type, address: int, header: bytes) -> Nest:
    if isinstance(type, Vector | NdArray):
        # So that the first launch that takes the elements as `T*` need not wait for the upload.
        storage.known[ROOT] = elements_in(type, header)
    return Nest(storage, type, address)
