"""The path of a view, and the walk that finds its data at each use.

A walk starts at the nearest struct on the path whose address is remembered, so that following a
long chain takes linear time. A launch forgets all those addresses, and so does an edit of any
pointer or header that was followed to find one.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import struct
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from cunest._native import MapReader, Moves, Nest, Reader
from cunest.errors import PointerError
from cunest.schema.model import (
    Bag,
    Enum,
    Field,
    FixedArray,
    Map,
    NdArray,
    Pointer,
    Scalar,
    String,
    Struct,
    Tuple,
    Type,
    Union,
    Vector,
)
from cunest.schema.names import type_name
from cunest.schema.walk import children, held_by, item_type
from cunest.transfer import paths
from cunest.transfer.download import unpack
from cunest.transfer.plan import has_counts, plan_of

_ENDS = (Scalar, Enum, String)
_LONGEST_SEARCHED = _MOST_RUNS = 4096


@dataclass(slots=True, eq=False)
class Origin:
    """Where paths start."""

    nest: Nest
    name: str
    type: Type
    locate: Callable[[], int] | None = None
    """The address of a module's variable, which moves when the module is built again."""
    variables: Callable[[], list[Origin]] | None = None
    """All of that module's variables that may point into its heap."""

    def address(self) -> int:
        return self.locate() if self.locate else self.nest.address

    def all(self) -> list[Origin]:
        """Where any path into the nest starts."""
        return self.variables() if self.variables else [self]

    def types(self) -> tuple[Type, ...]:
        return tuple(each.type for each in self.variables()) if self.variables else (self.type,)


class Followed(NamedTuple):
    """The pointers and headers that walks have passed since the nest had so many launches."""

    launches: int
    addresses: set[int]
    runs: dict[tuple[int, int], list[tuple[int, int]]]
    """Those of containers, by the header's address and the type's id, until any edit of one."""


@dataclass(slots=True)
class Location:
    """Where a place is now. If its type has counts, they refer to an `owner` with those bytes."""

    address: int
    owner: Struct | None = None
    around: bytes = b""


@dataclass(frozen=True, slots=True)
class Key:
    """A map's key: the bytes that the map knows it by, and the value that they were made from."""

    data: bytes
    value: object = dataclasses.field(compare=False)


@dataclass(slots=True, eq=False, repr=False)
class Place:
    """A value that lies at `key` in `parent`: at a field, index or key, or behind a pointer (None).

    The index in a union is the number of its member, which must be the live one.

    `fixed` is its address, if no pointer or container lies on the way to it.
    """

    origin: Origin
    type: Type
    fixed: int | None
    parent: Place | None = None
    key: Field | int | Key | None = None
    remembered: tuple[Followed, int, Location] | None = None
    """Where it was found, and from which address of the origin."""

    def field(self, field: Field) -> Place:
        fixed = None if self.fixed is None else self.fixed + field.offset
        return Place(self.origin, field.type, fixed, self, field)

    def item(self, index: int) -> Place:
        if isinstance(self.type, Union):
            return Place(self.origin, self.type.members[index], None, self, index)
        if isinstance(self.type, Tuple):
            field = self.type.fields[index]
            return Place(self.origin, field.type, self.field(field).fixed, self, index)
        item, fixed = item_type(self.type), None
        if isinstance(self.type, FixedArray) and self.fixed is not None:
            fixed = self.fixed + index * item.size
        return Place(self.origin, item, fixed, self, index)

    def entry(self, key: Key) -> Place:
        return Place(self.origin, children(self.type)[1], None, self, key)

    def target(self) -> Place:
        return Place(self.origin, item_type(self.type), None, self)

    def chain(self) -> list[Place]:
        """The places from the origin to this one."""
        places = [self]
        while parent := places[-1].parent:
            places.append(parent)
        return places[::-1]

    def __str__(self) -> str:
        steps = itertools.pairwise(self.chain())
        keys = [b.key for a, b in steps if b.key is not None and not isinstance(a.type, Union)]
        return self.origin.name + paths.spell(map(_step, keys))


def _step(key: Field | int | Key) -> paths.Key:
    return [key.value, False] if isinstance(key, Key) else key if isinstance(key, int) else key.name


def visiting(place: Place) -> AbstractContextManager[Visit, None]:
    """Waits for the nest, and keeps it idle. It is native, so no interrupt can leave it held."""
    return place.origin.nest.settled(then=functools.partial(Visit, place))


def is_same_object(first: Place, second: Place) -> bool:
    if first.type != second.type:
        return False
    with visiting(first) as visit:
        address = visit.location.address
    with visiting(second) as visit:
        return visit.location.address == address


def has_only_identity(place: Place) -> bool:
    """Whether a copy of the value would equal nothing else."""
    type = place.type
    return isinstance(type, Struct) and inspect.getattr_static(type.cls, "__eq__") is object.__eq__


@functools.lru_cache(maxsize=512)
def _moves_structs(type: Type, around: Type | None) -> bool:
    """Whether a change to such a value may free structs, or alter a count beside it."""
    if isinstance(around, Struct) and any(has_counts(field.type) for field in around.fields):
        return True
    return any(
        isinstance(each, Vector | Bag | Map)
        and not isinstance(each.item, Scalar | Enum | String | Pointer)
        for each in held_by(type)
    )


class Visit:
    """One look at a place. It does not see what is written after it began."""

    __slots__ = ("_followed", "_start", "location", "place", "reader")

    def __init__(self, place: Place, reader: Reader) -> None:
        self.reader = reader
        nest = place.origin.nest
        followed: Followed | None = nest.followed
        if followed is None or followed.launches != nest.launches:
            followed = nest.followed = Followed(nest.launches, set(), {})
        self._followed, rest = followed, []
        self._start = start = place.origin.address()
        while place.parent:
            if (known := place.remembered) and known[0] is followed and known[1] == start:
                self.location = known[2]
                break
            rest.append(place)
            place = place.parent
        else:
            self.location = Location(start)
        self.place = place
        while rest:
            self.enter(rest.pop())

    def enter(self, child: Place) -> None:
        """Move on to a child of the present place."""
        type, location, key = self.place.type, self.location, child.key
        if isinstance(key, Field):
            assert isinstance(type, Struct)
            self.location = Location(location.address + key.offset)
            if has_counts(key.type):
                self.location = Location(
                    self.location.address, type, self.reader.read(location.address, type.size)
                )
        elif isinstance(type, Tuple):
            assert isinstance(key, int)
            self.location = Location(location.address + type.fields[key].offset)
        elif isinstance(type, Union):
            if (live := self.member()) != key:
                held = "None" if live is None else type_name(type.members[live])
                raise PointerError(
                    f"{self.place}: it holds {held} now, and the view is of {type_name(child.type)}"
                )
            self._followed.addresses.add(location.address + type.tag_offset)
            self.location = Location(location.address)
        else:
            address = (
                self._value_address(key)
                if isinstance(key, Key)
                else self._item_address(key, child.type.size)
            )
            self.location = Location(address, location.owner, location.around)
            if not isinstance(child.type, _ENDS):
                self._followed.addresses.add(location.address)
            if isinstance(child.type, Struct):
                child.remembered = self._followed, self._start, self.location
        self.place = child

    def member(self) -> int | None:
        """The number of the member that the union here holds."""
        type = self.place.type
        assert isinstance(type, Union)
        (tag,) = self.reader.read(self.location.address + type.tag_offset, 1)
        if tag >= len(type.members) + type.nullable:
            self.value()  # raises the error for a bad tag, with its path
        return tag - type.nullable if tag >= type.nullable else None

    def forget_counts(self) -> None:
        """Call this before numbers in the items here are changed, since a count may be one."""
        if any(has_counts(each) for each in held_by(self.place.type)):
            self.forget_paths()

    def forget_paths(self) -> None:
        """Call this before the value here is changed."""
        place, address = self.place, self.location.address
        moves_structs = _moves_structs(place.type, place.parent.type if place.parent else None)
        if moves_structs or not isinstance(place.type, Scalar):
            self._followed.runs.clear()
            place.origin.nest.note(Moves.ALL)
        changed = range(address, address + place.type.size)
        if (
            moves_structs
            or len(changed) > _LONGEST_SEARCHED
            or not self._followed.addresses.isdisjoint(changed)
        ):
            place.origin.nest.followed = None

    def _item_address(self, index: int | None, size: int) -> int:
        runs = self.runs()
        if index is None:
            if not runs[0][0]:
                raise PointerError(f"{self.place}: the pointer is null now")
            return runs[0][0]
        left = index
        for address, count in runs:
            if left < count:
                return address + left * size
            left -= count
        raise IndexError(f"{self.place}: index {index} is out of range for {index - left} items")

    def _value_address(self, key: Key) -> int:
        type = self.place.type
        assert isinstance(type, Map)
        if not (entry := self.table().find(key.data)):
            raise KeyError(key.value)
        return entry + type.item.fields[1].offset

    def table(self) -> MapReader:
        """That of the map here."""
        try:
            return MapReader(self.reader, plan_of(self.place.type), self.location.address)
        except PointerError as error:
            raise PointerError(f"{self.place}: {error}") from None

    def runs(self) -> list[tuple[int, int]]:
        """The checked address and count of the items here. Only a bag has other than one run."""
        type, at = self.place.type, self.location
        address = at.address
        if isinstance(type, FixedArray):
            return [(address, type.length)]
        if isinstance(type, Tuple):
            return [(address, len(type.items))]
        known: dict[tuple[int, int], list[tuple[int, int]]] = self._followed.runs
        key = address, id(type)
        if (runs := known.get(key)) is None:
            try:
                runs = self.reader.runs(plan_of(type, at.owner), address, at.around)
            except PointerError as error:
                raise PointerError(f"{self.place}: {error}") from None
            if len(known) >= _MOST_RUNS:
                known.clear()
            known[key] = runs
        return runs

    def shape(self) -> tuple[int, ...]:
        runs = self.runs()
        if isinstance(type := self.place.type, NdArray):
            return self.words()[1 : 1 + type.ndim]
        return (runs[0][1] if len(runs) == 1 else sum(count for _, count in runs),)

    def words(self) -> tuple[int, ...]:
        """The pointer or the container's header that lies here."""
        size = self.place.type.size
        return struct.unpack(f"{size // 8}Q", self.reader.read(self.location.address, size))

    def value(self) -> Any:
        """A deep copy of what lies here."""
        at = self.location
        return unpack(self.reader, self.place.type, at.address, self.place, at.owner, at.around)
