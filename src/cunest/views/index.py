"""Which items of a list or array an index picks, and where they lie."""

import math
import operator
from typing import Any, NamedTuple

from cunest.devices.arrays import as_integer, c_strides
from cunest.errors import ArgumentError
from cunest.schema.model import Bag, NdArray, Row, Tuple, Type, Vector
from cunest.schema.names import type_name
from cunest.schema.walk import item_type
from cunest.views.place import Place, Visit


class Elements(NamedTuple):
    """Items that lie end to end in C order. `strides` count bytes. An empty array is at 0."""

    address: int
    item: Type
    shape: tuple[int, ...]
    strides: tuple[int, ...]


ROOT = None
"""The key in `Nest.known` of the root's own elements."""


def elements_in(type: Vector | NdArray, header: bytes) -> Elements:
    """The elements of a container whose header the host has just written."""
    address, *lengths, _ = memoryview(header).cast("Q")
    return Elements(address, type.item, tuple(lengths), c_strides(tuple(lengths), type.item.size))


def select(
    visit: Visit, before: tuple[int, ...], index: Any
) -> tuple[int, tuple[int, ...], range | None, tuple[int, ...]]:
    """The address and shape of what `index` covers, a slice's rows, and the indices before."""
    indices = index if isinstance(index, tuple) else (index,)
    last = indices[-1] if indices and isinstance(indices[-1], slice) else None
    part, leading = part_of(visit, (*before, *(indices[:-1] if last else indices)))
    if last is None:
        return part.address, part.shape, None, leading
    if not part.shape:
        raise IndexError(f"{visit.place}: too many indices")
    rows = range(part.shape[0])[last]
    low, high = (min(rows[0], rows[-1]), max(rows[0], rows[-1]) + 1) if rows else (0, 0)
    return part.address + low * part.strides[0], (high - low, *part.shape[1:]), rows, leading


def part_of(visit: Visit, indices: tuple[Any, ...]) -> tuple[Elements, tuple[int, ...]]:
    """The elements under some leading indices, and those indices made non-negative."""
    place = visit.place
    if isinstance(place.type, Bag):
        kind = "row" if isinstance(place.type, Row) else "bag"
        raise ArgumentError(f"{place}: the items of a {kind} do not lie in one array")
    if isinstance(place.type, Tuple):
        raise ArgumentError(f"{place}: the items of a {type_name(place.type)} are no array")
    item, shape, address = item_type(place.type), visit.shape(), visit.runs()[0][0]
    if len(indices) > len(shape):
        raise IndexError(f"{place}: too many indices")
    leading = tuple(
        checked_index(i, length, place) for i, length in zip(indices, shape, strict=False)
    )
    strides, taken = c_strides(shape, item.size), len(leading)
    address = address + sum(map(operator.mul, leading, strides)) if math.prod(shape) else 0
    return Elements(address, item, shape[taken:], strides[taken:]), leading


def integer_index(index: object, place: Place | str) -> int:
    if (number := as_integer(index)) is None:
        raise ArgumentError(f"{place}: expected an integer index, got {type(index).__name__}")
    return number


def checked_index(index: object, length: int, place: Place | str) -> int:
    if not -length <= (number := integer_index(index, place)) < length:
        raise IndexError(f"{place}: index {number} is out of range for {length} items")
    return number % length
