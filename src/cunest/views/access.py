"""What launches and exports need of nests and views.

These are functions, so that a view has no more attributes that could hide a user's field.
"""

from typing import TypeAlias

from cunest._native import Nest
from cunest.errors import ArgumentError
from cunest.schema.annotations import array_of
from cunest.schema.model import CHAR, Field, NdArray, Pointer, String, Struct, Type
from cunest.schema.names import type_name
from cunest.schema.walk import array_form, item_type
from cunest.views import view
from cunest.views.base import Numbers, View
from cunest.views.column import ColumnView
from cunest.views.index import Elements
from cunest.views.place import Place, visiting
from cunest.views.view import ArrayView, ListView

Part: TypeAlias = Nest | View
"""A whole nest, or a view of a part of one."""


def describe(x: Part) -> tuple[Nest, Type]:
    """The nest and the type, with no access to the device."""
    place = place_of(x)
    type = (view.own_type(x) if isinstance(x, ColumnView) else None) or place.type
    if isinstance(x, ArrayView) and x._leading and isinstance(type, NdArray):
        type = array_of(type.item, type.ndim - len(x._leading))
    return place.origin.nest, type


def address_of(x: Part) -> int:
    """Where the value lies. It waits for the nest only if the path crosses a pointer or a list."""
    place = place_of(x)
    if isinstance(x, ArrayView) and x._leading:
        raise ArgumentError(f"{place}: a row is not a container; pass it as a pointer or a span")
    if isinstance(x, ColumnView):
        raise ArgumentError(f"is a column of {place}, which is no container; take a cunest::span")
    if place.fixed is not None:
        place.origin.nest.check_open()
        return place.fixed
    with visiting(place) as visit:
        return visit.location.address


def elements_of(x: Part) -> Elements:
    """Where the items of a list or array are, once the nest's queued work has ended."""
    place = place_of(x)
    if isinstance(place.type, String):
        with visiting(place) as visit:
            address, size = visit.runs()[0]
        return Elements(address, CHAR, (size,), (1,))
    items = x if isinstance(x, View) else view.read(place)
    if (row := array_form(place.type)) is not place.type:
        item = item_type(row)
        return Elements(address_of(x), item, (row.size // item.size,), (item.size,))
    if not isinstance(items, ListView | Numbers):
        raise ArgumentError(f"expected a list or an array, got {type_name(describe(x)[1])}")
    return view.elements(items)


def path_of(x: Part) -> tuple[object, ...] | None:
    """What tells `x` from every other part of its nest. None for a module's variable."""
    if isinstance(x, Nest):
        return ()
    place = x._cunest_place
    if place.origin.locate:
        return None
    keys = [each.key.name if isinstance(each.key, Field) else each.key for each in place.chain()]
    if isinstance(x, ColumnView):
        return (*keys[1:], (x._offset, x._inner, x._item))
    return (*keys[1:], *(x._leading if isinstance(x, ArrayView) else ()))


def place_of(x: Part) -> Place:
    if isinstance(x, View):
        return x._cunest_place
    type = x.type
    if type is None:
        raise ArgumentError("a module's heap has no root; pass it as owner= instead")
    place = view.root_of(x)
    points = isinstance(type, Pointer) and type.extent == "one" and isinstance(type.target, Struct)
    return place.target() if points else place
