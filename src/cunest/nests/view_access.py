"""What launches, exports and a module's variables need of nests and views.

These are functions, so that a view has no more attributes that could hide a user's field.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cunest.errors import ArgumentError
from cunest.nests import view
from cunest.nests.nest import Nest, parts
from cunest.nests.storage import Storage
from cunest.nests.view import ArrayView, ListView, View
from cunest.nests.view_index import Elements
from cunest.nests.view_place import Origin, Place, visiting
from cunest.schema.model import Field, NdArray, Pointer, Scalar, String, Struct, Type, Vector
from cunest.schema.names import type_name

__all__ = [
    "Elements",
    "address_of",
    "describe",
    "elements_of",
    "is_fixed",
    "path_of",
    "read_variable",
    "write_variable",
]


def describe(x: Nest | View) -> tuple[Storage, Type]:
    """The storage and the type, with no access to the device."""
    place = _place_of(x)
    type = place.type
    if isinstance(x, ArrayView) and x._leading and isinstance(type, NdArray):
        ndim = type.ndim - len(x._leading)
        type = NdArray(type.item, ndim) if ndim > 1 else Vector(type.item, as_array=True)
    return place.origin.storage, type


def is_fixed(x: Nest | View) -> bool:
    """Whether `address_of` can answer without the device."""
    return _place_of(x).fixed is not None


def address_of(x: Nest | View) -> int:
    """Where the value lies. It waits for the nest only if the path crosses a pointer or a list."""
    place = _place_of(x)
    if isinstance(x, ArrayView) and x._leading:
        raise ArgumentError(f"{place}: a row is not a container; pass it as a pointer or a span")
    if place.fixed is not None:
        place.origin.storage.check_open()
        return place.fixed
    with visiting(place) as visit:
        return visit.spot.address


def elements_of(x: Nest | View) -> Elements:
    """Where the items of a list or array are, once the nest's queued work has ended."""
    place = _place_of(x)
    if isinstance(place.type, String):
        with visiting(place) as visit:
            address, size = visit.runs()[0]
        return Elements(address, Scalar(np.dtype(np.int8)), (size,), (1,))
    items = x if isinstance(x, View) else view.read(place)
    if not isinstance(items, ListView):
        raise ArgumentError(f"expected a list or an array, got {type_name(describe(x)[1])}")
    return view.elements(items)


def path_of(x: Nest | View) -> tuple[object, ...] | None:
    """What tells `x` from every other part of its nest. None for a module's variable."""
    if isinstance(x, Nest):
        return ()
    place = x._cunest_place
    if place.origin.storage.rootless:
        return None
    keys = [each.key.name if isinstance(each.key, Field) else each.key for each in place.chain()]
    return (*keys[1:], *(x._leading if isinstance(x, ArrayView) else ()))


def read_variable(storage: Storage, type: Type, locate: Callable[[], int], name: str) -> Any:
    """A value or a view of memory outside any nest, whose pointers lead into `storage`."""
    return view.read(Place(Origin(storage, name, locate=locate), type, None))


def write_variable(
    storage: Storage, type: Type, locate: Callable[[], int], name: str, value: object
) -> None:
    view.write(Place(Origin(storage, name, locate=locate), type, None), value)


def _place_of(x: Nest | View) -> Place:
    if isinstance(x, View):
        return x._cunest_place
    storage, type, address = parts(x)
    if type is None:
        raise ArgumentError("a module's heap has no root; pass it as owner= instead")
    place = Place(Origin(storage, "root", x), type, address)
    points = isinstance(type, Pointer) and type.extent == "one" and isinstance(type.target, Struct)
    return place.target() if points else place
