"""One field of every struct in a list, as an array with a stride."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest.devices.arrays import DeviceArray, c_strides
from cunest.errors import ArgumentError, DataError
from cunest.interop import strided
from cunest.schema.model import Bag, Enum, FixedArray, Pointer, Scalar, Struct, Tuple, Type, Union
from cunest.schema.names import type_name
from cunest.schema.walk import item_type
from cunest.transfer.fitting import member_of
from cunest.transfer.numeric import fit_exactly
from cunest.views.base import Numbers
from cunest.views.index import Elements, checked_index, part_of
from cunest.views.place import Place, visiting


class ColumnView(Numbers):
    """It follows its list, as any view does. A tuple of numbers adds dimensions."""

    __slots__ = ("_inner", "_item", "_name", "_offset")

    def __init__(self, place: Place, name: str) -> None:
        super().__init__(place)
        self._name = name
        self._offset, item = _find(place, name)
        self._inner: tuple[int, ...] = ()
        while isinstance(item, FixedArray):
            self._inner, item = (*self._inner, item.length), item.item
        if not isinstance(item, Scalar | Enum):
            remedy = f"to_arrow(columns=[{name.partition('.')[0]!r}])"
            if isinstance(item, Struct) and item.fields:
                remedy = f"one of its fields, such as column({f'{name}.{item.fields[0].name}'!r})"
            elif not isinstance(item, Union | Tuple | Pointer):
                remedy = f"flatten({name!r}) or {remedy}"
            raise ArgumentError(
                f"{self._path()}: expected numbers, not {type_name(item)}; use {remedy}"
            )
        self._item = item

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._item.base.dtype if isinstance(self._item, Enum) else self._item.dtype

    def to_host(self) -> NDArray[Any]:
        """A NumPy copy."""
        copy: NDArray[Any] = self[:]
        return copy

    def __getitem__(self, index: Any) -> Any:
        """A number, or a NumPy copy of a row or of a slice."""
        nest = self._cunest_place.origin.nest
        with nest.settled():
            values = strided.to_host(nest.device, self._part(index))
        return values if values.ndim else values[()] if self.dtype.kind in "mM" else values.item()

    def __setitem__(self, index: Any, value: Any) -> None:
        """Assign a number, or an array with the shape of a row or of a slice, in place."""
        nest, value = self._cunest_place.origin.nest, self._on_host(value)
        with visiting(self._cunest_place) as visit:
            part = self._part(index)
            try:
                values = fit_exactly(Scalar(self.dtype), part.shape, value)
                for number in np.unique(values).tolist() if isinstance(self._item, Enum) else ():
                    member_of(self._item, number)  # type: ignore[arg-type]
            except DataError as error:
                raise DataError(f"{self._path()}: {error}") from None
            visit.forget_counts()
            with np.errstate(over="ignore"):
                strided.from_host(nest.device, part, np.ascontiguousarray(values, self.dtype))

    def __iter__(self) -> Iterator[Any]:
        values = self.to_host()
        return iter(values if self._inner or self.dtype.kind in "mM" else values.tolist())

    def __repr__(self) -> str:
        return f"<view of {self.dtype} at {self._path()}>"

    def _path(self) -> str:
        return f"{self._cunest_place}.column({self._name!r})"

    def _elements(self) -> Elements:
        with visiting(self._cunest_place) as visit:
            address, _, shape, strides = part_of(visit, ())[0]
        strides += c_strides(self._inner, self.dtype.itemsize)
        address = address and address + self._offset
        return Elements(address, Scalar(self.dtype), shape + self._inner, strides)

    def _part(self, index: Any) -> DeviceArray:
        address, _, (length, *inner), (stride, *strides) = self._elements()
        if not isinstance(index, slice):
            address += stride * checked_index(index, length, self._cunest_place)
            return DeviceArray(address, tuple(inner), tuple(strides), self.dtype, False, None)
        rows = range(length)[index]
        shape, steps = (len(rows), *inner), (stride * rows.step, *strides)
        start = address + stride * rows.start if math.prod(shape) else 0
        return DeviceArray(start, shape, steps, self.dtype, False, None)


def _find(place: Place, name: object) -> tuple[int, Type]:
    """The offset and type of a field, which may be a path such as `position.x`."""
    where = f"{place}.column"
    if not isinstance(name, str):
        raise ArgumentError(f"{where}: expected the name of a field, got {name!r:.60}")
    if isinstance(place.type, Bag | Tuple):
        advice = "absorb it into a list first" if isinstance(place.type, Bag) else "use a list"
        raise ArgumentError(
            f"{where}: the items of a {type_name(place.type)} are no array; {advice}"
        )
    offset, type, rest = 0, item_type(place.type), name
    while True:
        if not isinstance(type, Struct | Tuple):
            raise ArgumentError(
                f"{where}: a column needs structs that are held by value, not {type_name(type)}; "
                "use to_arrow(columns=...)"
            )
        fields = {f.key: f for f in reversed(type.fields)} | {f.name: f for f in type.fields}
        first, dot, rest = (rest, "", "") if rest in fields else rest.partition(".")
        if first not in fields:
            names = ", ".join(field.name for field in type.fields)
            raise ArgumentError(
                f"{where}: {type_name(type)} has no field {first!r}; it has {names:.400}"
            )
        offset, type = offset + fields[first].offset, fields[first].type
        if not dot:
            return offset, type
