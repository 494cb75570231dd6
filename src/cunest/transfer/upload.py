"""Deep copies of Python values into a region."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from cunest.backends.arrays import Borrowed, DeviceArray, device_array
from cunest.errors import ArgumentError, DataError
from cunest.heap.region import Region
from cunest.schema.model import (
    Bag,
    FixedArray,
    NdArray,
    Pointer,
    Scalar,
    Span,
    String,
    Struct,
    Type,
    Vector,
)
from cunest.schema.walk import item_type
from cunest.transfer import _native, paths, staging
from cunest.transfer.fitting import Foreign, fit, items_of
from cunest.transfer.misfits import misfit
from cunest.transfer.plan import plan_of
from cunest.transfer.spans import SpanWriter, place

T = TypeVar("T")

Root: TypeAlias = tuple[int, bytes]
"""The address of a new block with the root value, and its header if it is a container."""

Lend: TypeAlias = Callable[[object, int, int], None]
"""Keeps a borrowed array alive, given it, its address and its size in bytes."""

Adapt: TypeAlias = Callable[[Any, Type], object]
"""Sees each value that needs converting first, and returns it or one to use in its place."""


class _Cycle(Exception):
    """Carries a path of its own past the code that adds the loop's."""


class Upload:
    """One deep copy. It adds its blocks to the region, or fails and adds nothing.

    The native loops call `fit`, `adapted`, `items_of`, `copy_later` and `refuse_cycles`.
    """

    __slots__ = (
        "_adapt",
        "_adapted",
        "_copies",
        "_lend",
        "_listed",
        "_loans",
        "_name",
        "_root",
        "_spans",
    )

    def __init__(
        self, region: Region, stream: int, lend: Lend, name: str = "", adapt: Adapt | None = None
    ) -> None:
        self._spans = SpanWriter(region, stream)
        self._lend = lend
        self._name = name
        self._adapt = adapt
        self._copies: list[tuple[int, DeviceArray]] = []
        self._loans: list[DeviceArray] = []
        # The survey and the packing must meet the same objects, so what is made for one is kept.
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
        try:
            result = pack(plan, value, self._spans, self, trail, *where)
            self._spans.commit()
        except BaseException as error:
            self._spans.abandon()
            if isinstance(error, _Cycle):
                raise DataError(*error.args) from None
            if isinstance(error, paths.PLACED_ERRORS):
                raise paths.with_path(error, self._name, trail, value, type) from None
            raise
        for loan in self._loans:
            self._lend(loan, loan.address, loan.nbytes)
        if self._copies:
            self._copy_arrays()
        return result

    def _copy_arrays(self) -> None:
        """These follow the windows, which would overwrite them."""
        device, stream = self._spans.region.device, self._spans.stream
        try:
            for target, array in self._copies:
                device.copy_within(target, array.address, array.nbytes, stream)
        finally:
            # The caller may change or drop the arrays, on any stream, as soon as this returns.
            device.wait(stream)

    def fit(self, type: Type, value: object) -> object:
        if isinstance(value := self._stand_in(type, value), Foreign):
            return value
        if isinstance(type, Scalar):
            value = self._number(value)
        elif _takes_arrays(type):
            source = value.array if isinstance(value, Borrowed) else value
            array = device_array(source, self._spans.region.device, self._spans.stream)
            if isinstance(value, Borrowed):
                return self._borrow(type, array)
            if array is not None:
                if _is_alike(type, array) and not isinstance(type, FixedArray):
                    return Foreign(shape=array.shape, array=array)
                value = staging.to_host(self._spans.region.device, array, self._spans.stream)
        fitted = fit(type, value)
        if self._listed and id(value) in self._listed and isinstance(fitted, list):
            _, items = self._listed[id(value)]
            return items if len(items) == len(fitted) else fitted
        return fitted

    def adapted(self, type: Type, value: object) -> object:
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

    def items_of(self, value: object) -> list[object]:
        return self._listed.setdefault(id(value), (value, list(items_of(value))))[1]

    def copy_later(self, foreign: Foreign, target: int) -> None:
        if foreign.array and foreign.array.size:
            self._copies.append((target, foreign.array))

    def refuse_cycles(self) -> None:
        if (keys := paths.find_cycle(*self._root)) is not None:
            raise _Cycle(
                f"{self._name}{paths.spell(keys)}: the value contains itself, and lists copy their "
                f"items; a cycle needs a pointer (`T | None` or `cn.Ref[T]`)"
            )

    def _number(self, value: object) -> object:
        """The value, fetched if it is a device array of no dimensions, such as a tensor's sum."""
        device, stream = self._spans.region.device, self._spans.stream
        with suppress(ArgumentError):  # one that cannot be shared may still convert itself
            if (array := device_array(value, device, stream)) and not array.ndim:
                return staging.to_host(device, array, stream)
        return value

    def _borrow(self, type: Type, array: DeviceArray | None) -> Foreign:
        if array is None:
            raise DataError("the borrowed array is not in this device's memory")
        if isinstance(type, Bag | FixedArray):
            raise DataError("only an array, a list of numbers or a pointer can borrow")
        if not array.contiguous:
            raise DataError("a borrowed array must be contiguous; without borrow it is copied")
        if not _is_alike(type, array):
            raise DataError(f"{misfit(type, array)}; a borrowed array is not converted")
        if array.size:
            if array.address % (align := array.dtype.itemsize):
                message = f"a borrowed array is not aligned to {align} bytes, so a GPU would fault"
                warnings.warn(f"{message} on its elements; borrow a copy", RuntimeWarning, 2)
            region = self._spans.region
            # The loan would postpone the release of the nest that holds it, and so for ever.
            if region.arena.holder(array.address) == region.owner:
                raise DataError("a nest cannot borrow its own array; without borrow it is copied")
            self._loans.append(array)
        # A capacity of 0 marks a container as borrowed.
        words = [array.address if array.size else 0, *array.shape, 0]
        return Foreign(struct.pack(f"{len(words)}Q", *words)[: type.size], array.shape)


def _takes_arrays(type: Type) -> bool:
    if isinstance(type, Pointer):
        return type.extent not in ("one", "c-string")
    return isinstance(type, Vector | NdArray | Bag | FixedArray)


def _is_alike(type: Any, array: DeviceArray) -> bool:
    ndim = type.ndim if isinstance(type, NdArray) else 1
    return item_type(type) == Scalar(array.dtype) and array.ndim == ndim and array.contiguous


def upload(
    region: Region, value: object, type: Type, stream: int, lend: Lend, adapt: Adapt | None = None
) -> Root:
    """Queue a deep copy of `value` in `stream`."""
    return Upload(region, stream, lend, "", adapt).root(value, type)


def zeroed(region: Region, type: Type, n: int | None, stream: int) -> Root:
    """One zeroed `type`, or a vector of `n`."""
    if not n:
        size = type.size if n is None else Vector.size
        (root,) = place(region, [size], stream, type.align)
        region.device.zero(root, size, stream)
        return root, bytes(size if n == 0 or isinstance(type, Vector | NdArray) else 0)
    root, items = place(region, [Vector.size, n * type.size], stream, type.align)
    region.device.zero(items, n * type.size, stream)
    header = struct.pack("3Q", items, n, n)
    staging.send(region.device, root, header, stream)
    return root, header


class _ByValue:
    def __init__(self, foreign: Callable[[Any, Type], bytes]) -> None:
        self._foreign = foreign

    def fit(self, type: Type, value: object) -> object:
        if type.__class__ in (Pointer, Span, Vector, NdArray, Bag, String):
            return Foreign(self._foreign(value, type))
        return fit(type, value)


def pack_value(value: object, type: Type, foreign: Callable[[Any, Type], bytes]) -> bytes:
    """The bytes of a by-value argument. `foreign` gives each pointer, span or container."""
    trail: list[Any] = []
    try:
        return _native.pack_inline(plan_of(type), value, None, _ByValue(foreign), trail, 0, b"")
    except paths.PLACED_ERRORS as error:
        if not trail:
            raise
        raise paths.with_path(error, "", trail, value, type) from None
