"""One field of every struct in a list, as an array with a stride."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest.devices.arrays import DeviceArray, c_strides
from cunest.errors import ArgumentError, DataError
from cunest.interop import arrow, strided
from cunest.schema.model import Bag, Enum, Field, FixedArray, Pointer, Scalar, Struct, Tuple, Union
from cunest.schema.names import type_name
from cunest.schema.walk import fields_by_name, item_type, stored_dtype
from cunest.transfer.fitting import fit, member_of
from cunest.transfer.numeric import fit_exactly, missing_in
from cunest.views import tables
from cunest.views.base import Numbers, python_items
from cunest.views.index import Elements, checked_index, part_of
from cunest.views.place import Place, visiting


class ColumnView(Numbers):
    """It follows its list, as any view does. A tuple of numbers adds dimensions."""

    __slots__ = ("_fields", "_inner", "_item", "_name", "_offset")

    def __init__(self, place: Place, name: str) -> None:
        super().__init__(place)
        self._name = name
        self._fields = _find(place, name)
        self._offset, item = sum(field.offset for field in self._fields), self._fields[-1].type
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
        return stored_dtype(self._item)

    def to_host(self) -> NDArray[Any]:
        """A NumPy copy."""
        copy: NDArray[Any] = self[:]
        return copy

    def to_arrow(self) -> Any:
        """A copy as a `pyarrow.Array`, which is that column of the list's `to_arrow()`."""
        source = tables.source_of(self._cunest_place, self._fields)
        return arrow.numbers_to_arrow(self.to_host(), self._item, self._path(), source)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return arrow.stream_of(self.to_arrow(), requested_schema)

    def __getitem__(self, index: Any) -> Any:
        """A number, or a NumPy copy of what an integer or a slice for each dimension picks."""
        nest = self._cunest_place.origin.nest
        with nest.settled():
            part, inner = self._select(index)
            values = strided.to_host(nest.device, part)[inner]
        if not values.ndim:
            return values[()] if self.dtype.kind in "mM" else values.item()
        return np.ascontiguousarray(values)

    def __setitem__(self, index: Any, value: Any) -> None:
        """Assign a number, or an array with the shape of what the index picks, in place."""
        nest, value = self._cunest_place.origin.nest, self._on_host(value)
        with visiting(self._cunest_place) as visit:
            part, inner = self._select(index)
            is_whole = len(inner) == 1
            rows = (
                np.empty(part.shape, self.dtype) if is_whole else strided.to_host(nest.device, part)
            )
            try:
                values = self._fitted(value, rows[inner].shape)
            except DataError as error:
                raise DataError(f"{self._path()}: {error}") from None
            with np.errstate(over="ignore"):
                if is_whole:
                    rows = np.ascontiguousarray(values, self.dtype)
                else:
                    rows[inner] = values
            visit.forget_counts()
            strided.from_host(nest.device, part, rows)

    def __iter__(self) -> Iterator[Any]:
        values = self.to_host()
        return iter(values if self._inner else python_items(values))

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

    def _fitted(self, value: Any, shape: tuple[int, ...]) -> NDArray[Any]:
        if not isinstance(item := self._item, Enum):
            return fit_exactly(item, shape, value)
        values = fit_exactly(item.base, shape, _numbered(item, value))
        for number in np.unique(values).tolist():
            member_of(item, number)
        return values

    def _select(self, index: Any) -> tuple[DeviceArray, tuple[Any, ...]]:
        """The whole rows that the index touches, and its index into a copy of them."""
        first, *rest = (index or (slice(None),)) if isinstance(index, tuple) else (index,)
        if len(rest) > len(self._inner):
            raise IndexError(f"{self._path()}: too many indices")
        inner = [
            each if isinstance(each, slice) else checked_index(each, length, self._path())
            for each, length in zip(rest, self._inner, strict=False)
        ]
        rows = [slice(None)] if inner and isinstance(first, slice) else []
        return self._part(first), (*rows, *inner, ...)

    def _part(self, index: Any) -> DeviceArray:
        address, _, (length, *inner), (stride, *strides) = self._elements()
        if not isinstance(index, slice):
            address += stride * checked_index(index, length, self._path())
            return DeviceArray(address, tuple(inner), tuple(strides), self.dtype, False, None)
        rows = range(length)[index]
        shape, steps = (len(rows), *inner), (stride * rows.step, *strides)
        start = address + stride * rows.start if math.prod(shape) else 0
        return DeviceArray(start, shape, steps, self.dtype, False, None)


def _numbered(item: Enum, value: Any) -> Any:
    """With members and labels as their numbers. An integer is a number, as the column gives it."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUT" and not missing_in(value):
        value = value.tolist()
    if isinstance(value, list | tuple) and not isinstance(value, enum.Enum):
        return [_numbered(item, each) for each in value]
    is_label = isinstance(value, enum.Enum | str) or (item.labels and isinstance(value, bool))
    return fit(item, value) if is_label else value


def _find(place: Place, name: object) -> list[Field]:
    """The fields on the way to one, whose name may be a path such as `position.x`."""
    where = f"{place}.column"
    if not isinstance(name, str):
        raise ArgumentError(f"{where}: expected the name of a field, got {name!r:.60}")
    if isinstance(place.type, Bag | Tuple):
        advice = "absorb it into a list first" if isinstance(place.type, Bag) else "use a list"
        raise ArgumentError(
            f"{where}: the items of a {type_name(place.type)} are no array; {advice}"
        )
    way, type, rest = [], item_type(place.type), name
    while True:
        if not isinstance(type, Struct | Tuple):
            raise ArgumentError(
                f"{where}: a column needs structs that are held by value, not {type_name(type)}; "
                "use to_arrow(columns=...)"
            )
        fields = fields_by_name(type)
        first, dot, rest = (rest, "", "") if rest in fields else rest.partition(".")
        if first not in fields:
            names = ", ".join(field.name for field in type.fields)
            raise ArgumentError(
                f"{where}: {type_name(type)} has no field {first!r}; it has {names:.400}"
            )
        way.append(fields[first])
        if not dot:
            return way
        type = way[-1].type
