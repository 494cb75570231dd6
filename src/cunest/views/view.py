"""Live views of a nest's data. Each use follows the path from the root, and moves only that."""

from __future__ import annotations

import functools
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    MutableSet,
    Sequence,
    Set,
    ValuesView,
)
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from cunest._native import Nest, Writer
from cunest.devices.arrays import DeviceArray, as_integer
from cunest.errors import ArgumentError, DataError
from cunest.interop import arrow, strided
from cunest.interop.flatten import flatten, row_in
from cunest.interop.rows import BadRow, refuse_rows
from cunest.schema.annotations import array_of
from cunest.schema.dtypes import dtype_of
from cunest.schema.model import (
    Bag,
    Enum,
    FixedArray,
    Map,
    NdArray,
    Pointer,
    Row,
    Scalar,
    Struct,
    Tuple,
    Type,
    Union,
    Vector,
)
from cunest.schema.walk import array_form, children, item_type
from cunest.transfer import paths
from cunest.transfer.numeric import fit_exactly
from cunest.transfer.plan import has_counts
from cunest.transfer.upload import Adapt
from cunest.views import edit, lists, maps, tables, text
from cunest.views.base import Numbers, View, python_items, refuse_no_copy
from cunest.views.column import ColumnView
from cunest.views.index import ROOT, Elements, checked_index, integer_index, part_of, select
from cunest.views.place import Origin, Place, Visit, visiting
from cunest.views.source import Sources

_ITERATION_CHUNK = 1 << 16
_VIEWED = (Struct, Vector, Bag, Map, NdArray, FixedArray, Tuple)


class StructView(View):
    """A struct. Its fields are read and assigned as attributes, or by name as keys."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        return read(_field(self, name, AttributeError))

    def __setattr__(self, name: str, value: object) -> None:
        write(_field(self, name, AttributeError), value)

    def __getitem__(self, name: str) -> Any:
        return read(_field(self, name, KeyError))

    def __setitem__(self, name: str, value: object) -> None:
        write(_field(self, name, KeyError), value)

    def __dir__(self) -> list[str]:
        return [*_field_names(self), "to_host"]

    __iter__ = None


class NamedTupleView(StructView):
    """Its fields are reached by position too."""

    __slots__ = ()

    def __len__(self) -> int:
        return len(_field_names(self))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self[name] for name in _field_names(self)[key]]
        return super().__getitem__(self._cunest_name(key))

    def __setitem__(self, key: Any, value: object) -> None:
        super().__setitem__(self._cunest_name(key), value)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        yield from self[:]

    def _cunest_name(self, key: Any) -> str:
        names, place = _field_names(self), self._cunest_place
        return key if isinstance(key, str) else names[checked_index(key, len(names), place)]


class ListView(View):
    """A list, bag, tuple or array of anything but numbers."""

    __slots__ = ()

    def __len__(self) -> int:
        with visiting(self._cunest_place) as visit:
            return visit.shape()[0]

    def __getitem__(self, index: Any) -> Any:
        """An item, or a list of the items in a slice."""
        place = self._cunest_place
        if isinstance(index, slice):
            return list(map(read, map(place.item, range(len(self))[index])))
        with visiting(place) as visit:
            visit.enter(place.item(checked_index(index, visit.shape()[0], place)))
            return _present(visit)

    def __setitem__(self, index: Any, value: Any) -> None:
        place = self._cunest_place

        def assign(adapt: Adapt) -> None:
            with place.origin.nest.settled():
                edit.assign(place.item(checked_index(index, len(self), place)), value, adapt)

        _change(place, assign)

    def __delitem__(self, index: Any) -> None:
        """Drop an item or a slice, and free their containers."""
        place = self._cunest_place
        with place.origin.nest.settled():
            if not isinstance(index, slice):
                index = slice(at := checked_index(index, len(self), place), at + 1)
            edit.remove(place, index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """A copy. Structs of numbers give a structured array."""
        refuse_no_copy(copy)
        place = self._cunest_place
        is_array = not isinstance(place.type, Bag | Tuple)
        own = dtype_of(array_form(item_type(place.type))) if is_array else None
        if own is None or isinstance(item_type(place.type), Enum):
            return np.asarray(self.to_host(), dtype)
        with place.origin.nest.settled():
            address, _, shape, strides = elements(self)
            whole = np.dtype((np.void, own.itemsize))
            array = DeviceArray(address, shape, strides, whole, False, None)
            data = strided.to_host(place.origin.nest.device, array)
        return np.asarray(np.frombuffer(data, own), dtype)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return arrow.stream_of(self.to_arrow(), requested_schema)

    def to_arrow(self, columns: Sequence[str] | None = None) -> Any:
        """A copy: a `pyarrow.Table` if the items are structs, else a `pyarrow.Array`.

        `columns` names the only fields to copy.
        """
        return tables.to_arrow(self._cunest_place, columns)

    def column(self, field: str) -> ColumnView:
        """One field of every item, such as `"energy"` or `"position.x"`, with no copy."""
        return ColumnView(self._cunest_place, field)

    def __iter__(self) -> Iterator[Any]:
        """Like a list's, it also gives the items that are appended meanwhile."""
        start = 0
        while start < (length := len(self)):
            yield from (read(self._cunest_place.item(i)) for i in range(start, length))
            start = length

    def append(self, value: object) -> None:
        """Deep-copy one more item in. If the list moves, its nest's pointers into it follow."""
        place = self._cunest_place
        _change(place, functools.partial(edit.append, place, value))

    def insert(self, index: SupportsIndex, value: object) -> None:
        """Deep-copy an item in before `index`, which may lie beyond either end."""
        place = self._cunest_place
        _change(place, functools.partial(edit.insert, place, integer_index(index, place), value))

    def pop(self, index: SupportsIndex = -1) -> Any:
        """Drop an item, and give a deep copy of it."""
        place = self._cunest_place
        with visiting(place) as visit:
            at = checked_index(index, visit.shape()[0], place)
            visit.enter(place.item(at))
            value = visit.value()
            edit.remove(place, slice(at, at + 1))
        return value

    def clear(self) -> None:
        """Drop every item, and free their containers."""
        if isinstance((place := self._cunest_place).type, Bag):
            return write(place, [])
        edit.resize(place, 0)

    def extend(self, values: Iterable[object]) -> None:
        """Deep-copy more items in: all of them or, on an error, none."""
        place = self._cunest_place
        if isinstance(values, Iterator | Set | Mapping | ValuesView):
            values = list(values)
        _change(place, functools.partial(edit.extend, place, values))

    def resize(self, size: SupportsIndex) -> None:
        """Drop the items from `size` on, or add zeroed ones."""
        if (number := as_integer(size)) is None or number < 0:
            raise ArgumentError(f"{self._cunest_place}: expected a size of 0 or more, got {size!r}")
        edit.resize(self._cunest_place, number)

    def remove_if(self, field: str, stream: object = None) -> None:
        """Drop the items whose bool `field` is set, and free their containers. Does not wait."""
        lists.remove_if(self._cunest_place, field, stream)

    def absorb(self, bag: ListView, stream: object = None) -> None:
        """Move the items of `bag` to the end of this list. Does not wait."""
        lists.absorb(
            self._cunest_place, bag._cunest_place if isinstance(bag, View) else bag, stream
        )

    def flatten(self, field: str | None = None) -> tuple[ArrayView, ArrayView]:
        """Copy ragged rows, or one ragged `field` of structs, into two new device arrays.

        They are `(offsets, values)`, and row i is `values[offsets[i] : offsets[i + 1]]`.
        """
        place = self._cunest_place
        nest, where = place.origin.nest, row_in(place.type, field, place)
        with nest.settled():
            is_root = place.parent is None and place.origin.locate is None
            found = nest.known.get(ROOT) if is_root else None
            if found is None:
                found = elements(self)
                if is_root:
                    nest.known[ROOT] = found
            try:
                flat = flatten(nest, found.address, found.item, found.shape[0], *where)
            except BadRow:
                refuse_rows(str(place), self.to_host)
        offsets, values = map(root_of(flat).field, flat.type.fields)
        return ArrayView(offsets), ArrayView(values)


class RowView(ListView):
    """A row of numbers in `Rows`. It may lie in several chunks, so it cannot be exported."""

    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        refuse_no_copy(copy)
        return np.asarray(self.to_host(), dtype)

    def __getitem__(self, index: Any) -> Any:
        """A number, or a NumPy copy of a slice."""
        return self.to_host()[index] if isinstance(index, slice) else super().__getitem__(index)

    def __iter__(self) -> Iterator[Any]:
        yield from python_items(self.to_host())


class ArrayView(Numbers, ListView):
    """A list or array of numbers, or the part of an N-D array that some leading indices pick."""

    __slots__ = ("_leading",)

    def __init__(self, place: Place, leading: tuple[int, ...] = ()) -> None:
        super().__init__(place)
        self._leading = leading

    @property
    def dtype(self) -> np.dtype[Any]:
        item = item_type(self._cunest_place.type)
        assert isinstance(item, Scalar)
        return item.dtype

    def to_host(self) -> Any:
        return self[:] if self._leading else super().to_host()

    def to_arrow(self, columns: Sequence[str] | None = None) -> Any:
        rows = super().to_arrow(columns)
        for index in self._leading:
            rows = rows[index].values
        return rows

    def _elements(self) -> Elements:
        with visiting(self._cunest_place) as visit:
            return part_of(visit, self._leading)[0]

    def __getitem__(self, index: Any) -> Any:
        """A number, a view of a row, or a NumPy copy of a slice of the first axis."""
        place = self._cunest_place
        device = place.origin.nest.device
        with visiting(place) as visit:
            address, shape, rows, leading = select(visit, self._leading, index)
            if shape and rows is None:
                return ArrayView(place, leading)
            array = np.empty(shape, self.dtype)
            device.receive(array, address, device.own_stream)
        if rows is None:
            return array[()] if self.dtype.kind in "mM" else array.item()
        return array if rows.step == 1 else array[:: rows.step].copy()

    def __setitem__(self, index: Any, value: Any) -> None:
        """Assign a number, or an array with the shape of a row or of a slice, in place."""
        place = self._cunest_place
        device = place.origin.nest.device
        value = self._on_host(value)
        with visiting(place) as visit, Writer(place.origin.nest, device.own_stream) as writer:
            address, shape, rows, leading = select(visit, self._leading, index)
            if rows is not None and rows.step != 1:
                raise ArgumentError(f"{place}: a slice that is assigned must have a step of 1")
            try:
                array = fit_exactly(Scalar(self.dtype), shape, value)
            except DataError as error:
                raise DataError(f"{place}{paths.spell(leading)}: {error}") from None
            with np.errstate(over="ignore"):
                writer.apply(address, np.ascontiguousarray(array, self.dtype), [], False, [], 0)

    def __iter__(self) -> Iterator[Any]:
        length, *inner = self.shape
        if inner:
            yield from (ArrayView(self._cunest_place, (*self._leading, i)) for i in range(length))
            return
        start = 0
        while len(chunk := self[start : start + _ITERATION_CHUNK]):
            yield from python_items(chunk)
            start += len(chunk)

    def __repr__(self) -> str:
        return text.describe(self._cunest_place, self._leading)


class _KeyedView(View):
    __slots__ = ()

    def __len__(self) -> int:
        with visiting(self._cunest_place) as visit:
            return visit.table().size

    def __contains__(self, key: object) -> bool:
        return maps.find(self._cunest_place, key) is not None

    def __iter__(self) -> Iterator[Any]:
        """The keys as they are now."""
        with visiting(self._cunest_place) as visit:
            return iter(maps.keys(visit))

    def to_arrow(self) -> Any:
        """A copy: a `pyarrow.Table` of keys and values, or a set's keys as a list's would be."""
        return tables.to_arrow(self._cunest_place, None)

    def clear(self) -> None:
        """Drop every entry, and free all the memory."""
        write(self._cunest_place, {} if isinstance(self, Mapping) else set())


class MapView(_KeyedView, MutableMapping[Any, Any]):
    """A dict. Its values are read as a struct's fields are: as views, but for numbers and text."""

    __slots__ = ()

    def __getitem__(self, key: object) -> Any:
        place = self._cunest_place
        with place.origin.nest.settled():
            if (found := maps.find(place, key)) is None:
                raise KeyError(key)
            return read(place.entry(found))

    def __setitem__(self, key: object, value: object) -> None:
        place = self._cunest_place
        _change(place, functools.partial(maps.put, place, key, value, replaces=True))

    def __delitem__(self, key: object) -> None:
        if not maps.erase(self._cunest_place, key):
            raise KeyError(key)

    def items(self) -> ItemsView[Any, Any]:
        """The entries as they are now."""
        return self._entries().items()

    def values(self) -> ValuesView[Any]:
        return self._entries().values()

    def setdefault(self, key: object, default: object = None) -> Any:
        _change(self._cunest_place, functools.partial(maps.put, self._cunest_place, key, default))
        return self[key]

    def pop(self, key: object, *default: object) -> Any:
        """Drop an entry, and give a deep copy of its value."""
        place = self._cunest_place
        with place.origin.nest.settled():
            if default and key not in self:
                return default[0]
            value = self[key]
            value = value.to_host() if isinstance(value, View) else value
            del self[key]
        return value

    def popitem(self) -> tuple[Any, Any]:
        with self._cunest_place.origin.nest.settled():
            for key in reversed(list(self)):
                return key, self.pop(key)
        raise KeyError(f"{self._cunest_place} is empty")

    def _entries(self) -> dict[Any, Any]:
        place = self._cunest_place
        type = children(place.type)[1]
        with place.origin.nest.settled():
            if isinstance(type, _VIEWED):
                return {key: _view(place.entry(maps.key_for(place, key))) for key in self}
            return dict(self.to_host()) if _has_no_view(type) else {key: self[key] for key in self}


class SetView(_KeyedView, MutableSet[Any]):
    """A set, or a frozenset, which can change on the device too."""

    __slots__ = ()

    def add(self, value: object) -> None:
        _change(self._cunest_place, functools.partial(maps.put, self._cunest_place, value, None))

    def discard(self, value: object) -> None:
        maps.erase(self._cunest_place, value)

    def remove(self, value: object) -> None:
        if not maps.erase(self._cunest_place, value):
            raise KeyError(value)

    def pop(self) -> Any:
        with self._cunest_place.origin.nest.settled():
            for key in self:
                self.remove(key)
                return key
        raise KeyError(f"{self._cunest_place} is empty")

    @classmethod
    def _from_iterable(cls, keys: Iterable[Any]) -> set[Any]:
        return set(keys)


def root_of(nest: Nest) -> Place:
    return Place(Origin(nest, "root", nest.type), nest.type, nest.address)


def read(place: Place) -> Any:
    """A view of a struct, list or array, and the value of anything else."""
    if isinstance(place.type, _VIEWED):
        place.origin.nest.check_open()
        return _view(place)
    with visiting(place) as visit:
        return _present(visit) if isinstance(place.type, Pointer | Union) else visit.value()


def copy_of(nest: Nest, value: object, type: Type) -> object:
    """What a new nest gets for a view. An array needs none, since it is copied on the device."""
    if not isinstance(value, View):
        return arrow.stand_in(nest.device, value, type)
    stays = isinstance(value, ArrayView) and value.dtype.kind not in "mM"
    return value if stays and not isinstance(type, Union) else value.to_host()


def own_type(value: object) -> Type | None:
    """The type of a view, unless it is a row or depends on the counts around it."""
    if isinstance(value, ColumnView):
        return array_of(Scalar(value.dtype), 1 + len(value._inner))
    if not isinstance(value, View) or (isinstance(value, ArrayView) and value._leading):
        return None
    type = value._cunest_place.type
    return None if has_counts(type) else type


def own_source(value: object) -> object:
    """The Arrow schema that a view's data came with, if any."""
    if not isinstance(value, View) or (isinstance(value, ArrayView) and value._leading):
        return None
    fields = value._fields if isinstance(value, ColumnView) else ()
    return tables.source_for_copy(value._cunest_place, fields)


def write(place: Place, value: object) -> None:
    _change(place, functools.partial(edit.assign, place, value))


def elements(view: ListView | Numbers) -> Elements:
    """Where the view's items are now."""
    if isinstance(view, Numbers):
        return view._elements()
    with visiting(view._cunest_place) as visit:
        return part_of(visit, ())[0]


def _view(place: Place) -> View:
    if isinstance(place.type, Struct):
        return NamedTupleView(place) if issubclass(place.type.cls, tuple) else StructView(place)
    if isinstance(place.type, Map):
        return SetView(place) if place.type.value is None else MapView(place)
    if isinstance(place.type, Tuple) or not isinstance(item_type(place.type), Scalar):
        return ListView(place)
    if isinstance(place.type, Bag):
        return RowView(place) if isinstance(place.type, Row) else ListView(place)
    return ArrayView(place)


def _present(visit: Visit) -> Any:
    while isinstance(type := visit.place.type, Union):
        if (member := visit.member()) is None:
            return None
        visit.enter(visit.place.item(member))
    if isinstance(type, _VIEWED):
        return _view(visit.place)
    if not isinstance(type, Pointer) or type.extent == "c-string" or not visit.words()[0]:
        return visit.value()
    if type.extent != "one":
        return _view(visit.place)
    if not isinstance(type.target, Struct):
        return visit.value()
    visit.enter(visit.place.target())
    return _view(visit.place)


def _has_no_view(type: Type) -> bool:
    if isinstance(type, Union):
        return all(map(_has_no_view, type.members))
    return not isinstance(type, (*_VIEWED, Pointer))


def _field_names(view: StructView) -> list[str]:
    type = view._cunest_place.type
    assert isinstance(type, Struct)
    return [field.name for field in type.fields]


def _field(view: StructView, name: str, error: type[Exception]) -> Place:
    place = view._cunest_place
    assert isinstance(place.type, Struct)
    for field in place.type.fields:
        if field.name == name:
            return place.field(field)
    raise error(f"{place.type.name} has no field {name!r}; it has {', '.join(_field_names(view))}")


def _change(place: Place, change: Callable[[Adapt], None]) -> None:
    sources = Sources(place.origin.nest)

    def adapt(value: object, type: Type) -> object:
        if not isinstance(value, View):
            return arrow.stand_in(place.origin.nest.device, value, type)
        if isinstance(value, ColumnView):
            return sources.copy_of(value, value._cunest_place)
        leading = value._leading if isinstance(value, ArrayView) else ()
        return sources.stand_in(value, value._cunest_place, leading, type)

    sources.run(lambda: change(adapt))
