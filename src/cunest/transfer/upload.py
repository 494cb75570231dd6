"""Deep copies of Python values into a nest."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from cunest import _native
from cunest._native import Nest, Writer
from cunest.devices import copies
from cunest.devices.arrays import Borrowed, DeviceArray, device_array
from cunest.errors import ArgumentError, DataError
from cunest.schema import model
from cunest.schema.model import Pointer, Scalar, Struct, Type, Vector
from cunest.schema.walk import is_array_pointer, item_type
from cunest.transfer import paths
from cunest.transfer.fitting import Foreign, fit, items_of
from cunest.transfer.members import choose
from cunest.transfer.misfits import misfit
from cunest.transfer.new_nest import place
from cunest.transfer.plan import plan_of

T = TypeVar("T")

Root: TypeAlias = tuple[int, bytes]
"""The address of a new block with the root value, and its header if it is a container."""

Adapt: TypeAlias = Callable[[Any, Type], object]
"""Sees each value that needs converting first, and returns it or one to use in its place."""


class _Cycle(Exception):
    """Its message has its whole path, so `_run` must not add the native loop's."""


class Upload:
    """One deep copy, whose blocks go to `writer`.

    The native loops call back for what they cannot do: see `Fitter` in bindings/holders.hpp.
    """

    def __init__(
        self,
        nest: Nest,
        writer: Writer,
        stream: int,
        name: Callable[[], str] = str,
        adapt: Adapt | None = None,
    ) -> None:
        self._nest, self._device, self._writer, self._stream = nest, nest.device, writer, stream
        self._name = name
        self._adapt = adapt
        self.live: int | None = None
        """The member of the union that the value replaces."""
        self._copies: list[tuple[int, DeviceArray]] = []
        self._loans: list[DeviceArray] = []
        # Both native passes must meet the same objects, so what is made for the first is kept.
        self._adapted: dict[tuple[int, Type], tuple[object, object]] = {}
        self._listed: dict[int, tuple[object, list[object]]] = {}

    def root(self, value: object, type: Type) -> Root:
        return self._run(_native.pack_root, plan_of(type), value, type)

    def inline(
        self, value: object, type: Type, address: int, owner: Struct | None, around: bytes
    ) -> bytes:
        """The bytes of `value` for the place at `address`, in a struct `owner` with those bytes."""
        return self._run(_native.pack_inline, plan_of(type, owner), value, type, address, around)

    def items(self, values: object, type: Vector, address: int) -> None:
        """Write the items of a fitted list or array from `address` on."""
        self._run(_native.pack_items, plan_of(type), values, type, address)

    def _run(
        self, pack: Callable[..., T], plan: _native.Plan, value: object, type: Type, *where: object
    ) -> T:
        self._root = value, type
        trail: list[Any] = []
        fitter = _native.Fitter(
            self.fit,
            self._choose,
            self._adapt_quietly,
            self._items_of,
            self._send,
            self._copy,
            self._find_cycle,
        )
        try:
            result = pack(plan, value, self._writer, fitter, trail, *where)
        except _Cycle as error:
            raise DataError(*error.args) from None
        except paths.PLACED_ERRORS as error:
            raise paths.with_path(error, self._name(), trail, value, type) from None
        for loan in self._loans:
            self._nest.borrow(loan.address, loan.nbytes, loan)
        if self._copies:
            self._copy_arrays()
        return result

    def _copy_arrays(self) -> None:
        """Queued after the writer's staging buffers, whose copies would overwrite these."""
        device, stream = self._device, self._stream
        try:
            for target, array in self._copies:
                device.copy(target, array.address, array.nbytes, stream)
        finally:
            # The caller may change or drop the arrays, on any stream, as soon as this returns.
            device.synchronize(stream)

    def fit(self, type: Type, value: object) -> object:
        if isinstance(value := self._stand_in(type, value), Foreign):
            return value
        if isinstance(type, Scalar):
            value = self._number(value)
        elif _takes_arrays(type):
            source = value.array if isinstance(value, Borrowed) else value
            array = device_array(source, self._device, self._stream)
            if isinstance(value, Borrowed):
                return self._borrow(type, array)
            if array is not None:
                if _is_alike(type, array) and not isinstance(type, model.FixedArray):
                    return Foreign(shape=array.shape, array=array)
                value = copies.to_host(self._device, array, self._stream)
        fitted = fit(type, value)
        if self._listed and id(value) in self._listed and isinstance(fitted, list):
            _, items = self._listed[id(value)]
            return items if len(items) == len(fitted) else fitted
        return fitted

    def _choose(self, type: model.Union, given: object) -> int | Foreign:
        value = self._stand_in(type, given)
        live = self.live if type == self._root[1] and given is self._root[0] else None
        return value if isinstance(value, Foreign) else choose(type, value, live)

    def _adapt_quietly(self, type: Type, value: object) -> object:
        try:
            return self._stand_in(type, value)
        except paths.PLACED_ERRORS:
            return value  # the packing meets this too, and knows the path

    def _stand_in(self, type: Type, value: object) -> object:
        if self._adapted and (known := self._adapted.get((id(value), type))):
            return known[1]
        if self._adapt and (other := self._adapt(value, type)) is not value:
            self._adapted[id(value), type] = value, other
            return other
        return value

    def _items_of(self, value: object) -> list[object]:
        return self._listed.setdefault(id(value), (value, list(items_of(value))))[1]

    def _send(self, target: int, array: NDArray[Any], dtype: np.dtype[Any]) -> None:
        copies.send_array(self._device, target, array, dtype, self._stream)

    def _copy(self, foreign: Foreign, target: int) -> None:
        if foreign.array and foreign.array.size:
            self._copies.append((target, foreign.array))

    def _find_cycle(self) -> None:
        if (keys := paths.find_cycle(*self._root)) is not None:
            raise _Cycle(
                f"{self._name()}{paths.spell(keys)}: the value contains itself, and lists copy "
                f"their items; a cycle needs a pointer (`T | None` or `cn.Ref[T]`)"
            )

    def _number(self, value: object) -> object:
        """The value, fetched if it is a device array of no dimensions, such as a tensor's sum."""
        device, stream = self._device, self._stream
        with suppress(ArgumentError):  # one that cannot be shared may still convert itself
            if (array := device_array(value, device, stream)) and not array.ndim:
                return copies.to_host(device, array, stream)
        return value

    def _borrow(self, type: Type, array: DeviceArray | None) -> Foreign:
        if array is None:
            raise DataError("the borrowed array is not in this device's memory")
        if isinstance(type, model.Bag | model.FixedArray):
            raise DataError("only an array, a list of numbers or a pointer can borrow")
        if array.copied:
            raise DataError("the array is handed over only as a copy, so it cannot be borrowed")
        if not array.contiguous:
            raise DataError("a borrowed array must be contiguous; without borrow it is copied")
        if not _is_alike(type, array):
            raise DataError(f"{misfit(type, array)}; a borrowed array is not converted")
        if array.size:
            if array.address % (align := array.dtype.itemsize):
                message = f"a borrowed array is not aligned to {align} bytes, so a GPU would fault"
                warnings.warn(f"{message} on its elements; borrow a copy", RuntimeWarning, 2)
            # A borrowed array keeps its nest alive, so this nest would never be released.
            if self._device.holder(array.address) == self._nest.owner:
                raise DataError("a nest cannot borrow its own array; without borrow it is copied")
            self._loans.append(array)
        # A capacity of 0 marks a container as borrowed.
        header = _native.header(array.address if array.size else 0, array.shape, 0)
        return Foreign(header[: type.size], array.shape)


def _takes_arrays(type: Type) -> bool:
    containers = Vector | model.NdArray | model.Bag | model.FixedArray
    return isinstance(type, containers) or is_array_pointer(type)


def _is_alike(type: Any, array: DeviceArray) -> bool:
    ndim = type.ndim if isinstance(type, model.NdArray) else 1
    return item_type(type) == Scalar(array.dtype) and array.ndim == ndim and array.contiguous


def zeroed(nest: Nest, type: Type, shape: tuple[int, ...] | None, stream: int) -> Root:
    """One zeroed `type`, or a vector or an array of that `shape`."""
    if shape is None:
        (root,) = place(nest, [type.size], stream, type.align)
        nest.device.zero(root, type.size, stream)
        return root, bytes(type.size if isinstance(type, Vector | model.NdArray) else 0)
    item, count = item_type(type), math.prod(shape)
    if not count and math.prod(filter(None, shape)) * item.size >= 2**63:
        raise ArgumentError(f"n: the shape {shape} is too large for an array")
    sizes = [type.size, count * item.size] if count else [type.size]
    root, items, *_ = *place(nest, sizes, stream, item.align), 0
    if count:
        nest.device.zero(items, count * item.size, stream)
    header = _native.header(items, shape, count)
    nest.device.send(root, header, stream)
    return root, header


def pack_key(value: object, type: Type) -> bytes:
    """The bytes that a map knows a key by."""
    return _native.pack_key(plan_of(type), value, _native.Fitter(fit, choose))


def pack_value(value: object, type: Type, foreign: Callable[[Any, Type], bytes]) -> bytes:
    """The bytes of a by-value argument. `foreign` gives each pointer, span or container."""

    def fit_part(type: Type, value: object) -> object:
        owners = Vector | model.NdArray | model.Bag | model.Map | model.String
        if isinstance(type, Pointer | model.Span | owners):
            return Foreign(foreign(value, type))
        return fit(type, value)

    fitter = _native.Fitter(fit_part, choose)
    trail: list[Any] = []
    try:
        return _native.pack_inline(plan_of(type), value, None, fitter, trail, 0, b"")
    except paths.PLACED_ERRORS as error:
        if not trail:
            raise
        raise paths.with_path(error, "", trail, value, type) from None
