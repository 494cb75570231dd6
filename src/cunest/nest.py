"""Nests, and the calls that make them."""

import builtins
import copyreg
import functools
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    NoReturn,
    Protocol,
    Self,
    SupportsIndex,
    TypeVar,
    overload,
)

import numpy as np
from numpy.typing import NDArray

from cunest import _native
from cunest.devices.arrays import Borrowed, describe_array
from cunest.devices.code import provide_service
from cunest.devices.faults import line_of
from cunest.errors import ArgumentError, SchemaError
from cunest.interop import arrow, dask, pickling, ragged
from cunest.interop.tabular import is_tabular
from cunest.schema.annotations import array_of, shared, type_of
from cunest.schema.dtypes import dtype_of
from cunest.schema.infer import infer
from cunest.schema.markers import MAX_NDIM
from cunest.schema.model import FixedArray, NdArray, Row, Rows, Scalar, Type, Vector
from cunest.schema.names import type_name
from cunest.transfer.download import unpack, unreached
from cunest.transfer.new_nest import filling, whole_number
from cunest.transfer.upload import Upload, zeroed
from cunest.usage import Stats, html_of, stats_of
from cunest.views import tables
from cunest.views.base import View
from cunest.views.edit import free_unreached
from cunest.views.index import ROOT, elements_in
from cunest.views.view import ArrayView, copy_of, own_source, own_type, read, root_of, write

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Array = TypeVar("Array", bound=np.ndarray[Any, Any])


class _Stream(Protocol):
    def __arrow_c_stream__(self, *arguments: Any, **keywords: Any) -> object: ...


class _Tensor(Protocol):
    def __dlpack__(self, *arguments: Any, **keywords: Any) -> object: ...


@dataclass(frozen=True)
class Leak:
    """A live block that the root does not reach. Checked kernels record where it was allocated."""

    address: int
    size: int
    file: str | None = None
    line: int | None = None


class _NestClass(type):
    """Dask sends a value's class ahead of the value, so its receiver registers on unpickling it."""


class Nest(Generic[T_co], metaclass=_NestClass):
    """One root value on a device, and all the memory under it. `to_device` and `zeros` make one.

    In `Nest[T]`, `T` is what `to_host()` gives.
    """

    __slots__ = ("__weakref__", "_core")

    def __init__(self, core: _native.Nest) -> None:
        if not isinstance(core, _native.Nest):
            raise ArgumentError("a nest is made by cn.to_device(value) or cn.zeros(type)")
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

    def to_host(self) -> T_co:
        """A deep copy of the root, with all that kernels have added."""
        core = self._rooted()
        with core.settled() as reader:
            value: T_co = unpack(reader, core.type, core.address)
        return value

    def to_arrow(self, columns: Sequence[str] | None = None) -> Any:
        """A copy of a list: a `pyarrow.Table` if its items are structs, else a `pyarrow.Array`.

        `columns` names the only fields to copy.
        """
        return tables.to_arrow(root_of(self._rooted()), columns)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return arrow.stream_of(self.to_arrow(), requested_schema)

    def stats(self) -> Stats:
        """Counts of the nest's blocks and bytes, which print as a table."""
        return stats_of(self._core)

    def leaks(self) -> list[Leak]:
        """The live blocks that the root does not reach."""
        return [
            Leak(address, size, *(line_of(_native.allocation_site(address)) or ()))
            for address, size in unreached(self._core)
        ]

    def collect(self) -> int:
        """Free the blocks that `leaks()` lists, and give their number."""
        return free_unreached(self._rooted())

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
        """A copy of a root that is numbers, in lists, tuples, arrays or a list of structs."""
        if copy is False:
            raise ArgumentError("a nest becomes a NumPy array only by a copy")
        if isinstance(root := self.root, ArrayView):
            return np.asarray(root, dtype)
        item = self._core.type
        if isinstance(item, Vector) and dtype_of(item.item) is not None:
            return np.asarray(root, dtype)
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
        source = arrow.stored_source(self._core)
        return load, (data, classes) if source is None else (data, classes, source)

    def __repr__(self) -> str:
        core = self._core
        what = "no root" if core.type is None else type_name(core.type)
        if core.closed:
            return f"<cunest nest of {what}, closed>"
        where = f"{'cuda' if core.device.is_gpu else 'cpu'}:{self.device}"
        return f"<cunest nest of {what} on {where}, {core.bytes_in_use():,} bytes reserved>"

    def _repr_html_(self) -> str:
        return html_of(self._core, repr(self)[1:-1])

    def _misuse(self, problem: str, remedy: str) -> ArgumentError:
        return ArgumentError(
            f"a nest of {type_name(self._rooted().type)} {problem}; use nest.{remedy}"
        )

    def _rooted(self) -> _native.Nest:
        self._core.check_open()
        if self._core.type is None:
            raise ArgumentError("module.heap has no root; see its blocks with leaks() or stats()")
        return self._core


@overload
def to_device(
    value: object,
    type: builtins.type[T],
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[T]: ...
@overload
def to_device(
    value: Array,
    type: None = None,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[Array]: ...
@overload
def to_device(
    value: _Stream | _Tensor | Mapping[str, Any] | View | Borrowed,
    type: None = None,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[Any]: ...
@overload
def to_device(
    value: T,
    type: None = None,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[T]: ...
@overload
def to_device(
    value: object,
    type: object,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[Any]: ...
def to_device(
    value: object,
    type: object = None,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[Any]:
    """Deep-copy `value` into a new nest. `value` may be changed as soon as this returns.

    `type`, such as `list[Trace]`, is needed only where the value does not tell. `limit` caps the
    bytes that the nest reserves.
    """
    value = value.root if isinstance(value, Nest) else value
    layout = own_type(value) if type is None else type_of(type)
    if not isinstance(value, View) and is_tabular(value, layout):
        return Nest(arrow.from_arrow(value, layout, limit, device, stream))
    layout = layout or infer(value, describe_array)
    with filling(limit, device, stream) as (core, handle), _native.Writer(core, handle) as writer:
        root = Upload(core, writer, handle, adapt=functools.partial(copy_of, core)).root(
            value, layout
        )
        core.source = own_source(value)
    return _filled(core, layout, *root)


@overload
def zeros(
    type: builtins.type[T],
    n: None = None,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[T]: ...
@overload
def zeros(
    type: object,
    n: tuple[int, ...],
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[NDArray[Any]]: ...
@overload
def zeros(
    type: builtins.type[T],
    n: int,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[list[T]]: ...
@overload
def zeros(
    type: object,
    n: int | None = None,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[Any]: ...
def zeros(
    type: object,
    n: int | tuple[int, ...] | None = None,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[Any]:
    """A nest of one zeroed `type`, of a list of `n` of them, or of an array of the shape `n`.

    Zero bytes are an empty container and a null pointer. For `Rows[T]`, `n` counts its rows.
    """
    item = type_of(type)
    layout, shape = (item, None) if n is None else _zeros_of(item, n)
    with filling(limit, device, stream) as (core, handle):
        root = zeroed(core, layout, shape, handle)
    return _filled(core, layout, *root)


def _zeros_of(item: Type, n: object) -> tuple[Type, tuple[int, ...]]:
    shape = tuple(whole_number("n", each) for each in (n if isinstance(n, tuple) else (n,)))
    if not isinstance(n, tuple) and (
        isinstance(item, Scalar) or getattr(item, "dtype", None) is None
    ):
        return item if isinstance(item, Rows) else shared(Vector(item)), shape
    if not 1 <= len(shape) <= MAX_NDIM:
        raise ArgumentError(f"n: a shape has 1 to {MAX_NDIM} dimensions, not {len(shape)}")
    try:
        return shared(array_of(item, len(shape))), shape
    except SchemaError:
        raise ArgumentError(
            f"n: a shape is for numbers, not for {type_name(item)}; pass the length of a list"
        ) from None


def from_offsets(
    offsets: object,
    values: object,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest[list[Any]]:
    """A nest with a list of arrays, of which the ith is `values[offsets[i] : offsets[i + 1]]`.

    Both may be host or device arrays, and may be changed once this returns. Each row gets a block
    of its own, so kernels can grow it. The rows of 2-D `values` are lists of tuples.
    """
    return Nest(ragged.from_offsets(offsets, values, limit, device, stream))


def load(image: Any, classes: Sequence[type], source: object = None) -> Nest[Any]:
    """A new nest on the current device, from what pickle stored."""
    core = pickling.load(image, classes)
    core.source = source
    return Nest(core)


def register_sizeof(sizeof: Any) -> None:
    """The `dask.sizeof` entry point. Weighing a nest does not wait for its kernels."""
    sizeof.register(Nest, lambda nest: nest._core.bytes_in_use())


def _filled(core: _native.Nest, type: Type, address: int, header: bytes) -> Nest[Any]:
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
