"""Nests, and the calls that make them."""

import copyreg
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Self, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from cunest import _native
from cunest.devices.arrays import describe_array
from cunest.devices.code import provide_service
from cunest.devices.faults import line_of
from cunest.errors import ArgumentError
from cunest.interop import arrow, dask, pickling, ragged
from cunest.schema.annotations import shared, type_of
from cunest.schema.infer import infer
from cunest.schema.model import FixedArray, NdArray, Row, Rows, Scalar, Type, Vector
from cunest.schema.names import type_name
from cunest.transfer.download import unpack, unreached
from cunest.transfer.new_nest import filling, whole_number
from cunest.transfer.upload import Upload, zeroed
from cunest.views.index import ROOT, elements_in
from cunest.views.view import ArrayView, copy_of, own_type, read, root_of, write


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


class _NestClass(type):
    """Dask sends a value's class ahead of the value, so its receiver registers on unpickling it."""


class Nest(metaclass=_NestClass):
    """One root value on a device, and all the memory under it. `to_device` and `zeros` make one."""

    __slots__ = ("__weakref__", "_core")

    def __init__(self, core: _native.Nest) -> None:
        self._core = core
        dask.register_if_loaded(Nest)

    @property
    def device(self) -> int:
        """The number of the nest's device."""
        return self._core.device.index

    @property
    def root(self) -> Any:
        """A live view of the root value. It can be assigned, as a view's fields can."""
        return read(root_of(self._rooted()))

    @root.setter
    def root(self, value: object) -> None:
        write(root_of(self._rooted()), value)

    def to_host(self) -> Any:
        """A deep copy of the root, with all that kernels have added."""
        core = self._rooted()
        with core.settled() as reader:
            return unpack(reader, core.type, core.address)

    def to_arrow(self) -> Any:
        """A copy of a list: a `pyarrow.Table` if its items are structs, else a `pyarrow.Array`."""
        return arrow.to_arrow(self._rooted(), self._core.type)

    def stats(self) -> Stats:
        provide_service(self._core.device)
        with self._core.settled():
            return Stats(*self._core.stats())

    def leaks(self) -> list[Leak]:
        """The live blocks that the root does not reach."""
        return [
            Leak(address, size, *(line_of(_native.allocation_site(address)) or ()))
            for address, size in unreached(self._core)
        ]

    def reserve(self, nbytes: int) -> None:
        """Set `nbytes` aside now, so that kernels need not wait for growth."""
        nbytes = whole_number("nbytes", nbytes)
        provide_service(self._core.device)
        with self._core.settled():
            self._core.reserve(nbytes)

    def synchronize(self) -> None:
        """Wait for the nest's work, and raise any error that it left."""
        with self._core.settled():
            pass

    def close(self) -> None:
        """Free everything, once queued work has ended. Does not wait."""
        self._core.close()

    def __enter__(self) -> Self:
        self._core.check_open()
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        try:
            # An exception on its way out is not replaced, nor kept waiting for a kernel.
            if kind is None and not self._core.closed:
                self.synchronize()
        finally:
            self.close()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """A copy of a root that is numbers, in lists, tuples or arrays."""
        if copy is False:
            raise ArgumentError("a nest becomes a NumPy array only by a copy")
        if isinstance(root := self.root, ArrayView):
            return np.asarray(root, dtype)
        item = self._core.type
        while isinstance(item, Vector | Row | NdArray | FixedArray):
            item = item.item
        if not isinstance(item, Scalar):
            raise self._misuse("is no array of numbers", "to_host() or nest.to_arrow()")
        return np.asarray(self.to_host(), item.dtype if dtype is None else dtype)

    def __bool__(self) -> bool:
        return True

    # A nest is a handle. Each of these says how to reach its value.
    if not TYPE_CHECKING:
        __iter__ = None

        def __len__(self) -> NoReturn:
            raise self._misuse("has no length of its own", "root, as in len(nest.root)")

        def __getitem__(self, key: object, *value: object) -> NoReturn:
            raise self._misuse("cannot be indexed", f"root[{key!r:.40}]")

        __setitem__ = __getitem__

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(f"a nest has no attribute {name!r}; its value is at nest.root")

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        image, classes = pickling.dump(self._core)
        # From protocol 5 on, pickle can send the image out of band.
        data = pickle.PickleBuffer(image.data) if int(protocol) >= 5 else image.tobytes()
        return load, (data, classes)

    def __repr__(self) -> str:
        core = self._core
        what = "no root" if core.type is None else type_name(core.type)
        if core.closed:
            return f"<cunest nest of {what}, closed>"
        where = f"{'cuda' if core.device.is_gpu else 'cpu'}:{self.device}"
        return f"<cunest nest of {what} on {where}, {core.bytes_in_use():,} bytes reserved>"

    def _misuse(self, problem: str, remedy: str) -> ArgumentError:
        return ArgumentError(
            f"a nest of {type_name(self._rooted().type)} {problem}; use nest.{remedy}"
        )

    def _rooted(self) -> _native.Nest:
        self._core.check_open()
        if self._core.type is None:
            raise ArgumentError("module.heap has no root; see its blocks with leaks() or stats()")
        return self._core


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
        return Nest(arrow.from_arrow(value, type, limit, device, stream))
    layout = (own_type(value) or infer(value, describe_array)) if type is None else type_of(type)
    with filling(limit, device, stream) as (core, handle), _native.Writer(core, handle) as writer:
        root = Upload(core, writer, handle, str, copy_of).root(value, layout)
    return _filled(core, layout, *root)


def zeros(
    type: object,
    n: int | None = None,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest:
    """A nest of one zeroed `type`, or of a list of `n` of them.

    Zero bytes are an empty container and a null pointer. For `Rows[T]`, `n` counts its rows.
    """
    layout = item = type_of(type)
    if n is not None:
        n = whole_number("n", n)
        layout, item = (item, item.item) if isinstance(item, Rows) else (shared(Vector(item)), item)
    with filling(limit, device, stream) as (core, handle):
        root = zeroed(core, item, n, handle)
    return _filled(core, layout, *root)


def from_offsets(
    offsets: object,
    values: object,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest:
    """A nest with a list of arrays, of which the ith is `values[offsets[i] : offsets[i + 1]]`.

    Both may be host or device arrays, and may be changed once this returns. Each row gets a block
    of its own, so kernels can grow it. The rows of 2-D `values` are lists of tuples.
    """
    return Nest(ragged.from_offsets(offsets, values, limit, device, stream))


def load(image: Any, classes: Sequence[type]) -> Nest:
    """A new nest on the current device, from what pickle stored."""
    return Nest(pickling.load(image, classes))


def register_sizeof(sizeof: Any) -> None:
    """The `dask.sizeof` entry point. Weighing a nest does not wait for its kernels."""
    sizeof.register(Nest, lambda nest: nest._core.bytes_in_use())


def _filled(core: _native.Nest, type: Type, address: int, header: bytes) -> Nest:
    if isinstance(type, Vector | NdArray):
        # So that the first launch that takes the elements as `T*` need not wait for the upload.
        core.known[ROOT] = elements_in(type, header)
    core.type, core.address = type, address
    return Nest(core)


def _nest_class() -> _NestClass:
    dask.register_if_loaded(Nest)
    return Nest


load.__module__ = "cunest.interop.image"
copyreg.pickle(_NestClass, lambda _: (_nest_class, ()))
