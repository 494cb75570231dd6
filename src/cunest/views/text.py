"""The `repr` of a view: its type, its path and a preview of its data."""

import copy
import math
import reprlib

from cunest.errors import Error
from cunest.schema.model import Bag, FixedArray, Map, NdArray, Pointer, Struct, Tuple, Union, Vector
from cunest.schema.names import type_name
from cunest.transfer import paths
from cunest.views import maps
from cunest.views.place import Place, Visit, visiting

_MOST_ITEMS = 6
_MOST_FIELDS = 12
_MOST_KEYS_READ = 10_000


def describe(place: Place, leading: tuple[int, ...] = ()) -> str:
    """Never raises for the state of the nest, since debuggers and tracebacks call it."""
    try:
        place.origin.nest.check_open()
        # A repr must not use up an error that the program's next call is to raise.
        if place.origin.nest.is_settled():
            with visiting(place) as visit:
                shown = f"shape {visit.shape()[len(leading) :]}" if leading else _preview(visit, 2)
        else:
            shown = "busy"
    except (Error, LookupError) as error:
        shown = type(error).__name__
    return f"<view of {type_name(place.type)} at {place}{paths.spell(leading)}: {shown}>"


def _preview(visit: Visit, depth: int) -> str:
    place, type = visit.place, visit.place.type
    if isinstance(type, Struct):
        fields = type.fields[: _MOST_FIELDS if depth else 0]
        parts = [f"{f.name}={_child(visit, place.field(f), depth)}" for f in fields]
        return f"{type.name}({', '.join(parts + ['...'] * (len(parts) < len(type.fields)))})"
    if isinstance(type, Map):
        size = visit.table().size
        keys = maps.keys(visit)[:_MOST_ITEMS] if depth and size <= _MOST_KEYS_READ else []
        parts = [reprlib.repr(key) for key in keys]
        if type.value is not None:
            values = (_child(visit, place.entry(maps.key_for(place, k)), depth) for k in keys)
            parts = list(map("{}: {}".format, parts, values))
        return f"{{{', '.join(parts + [f'... {size:,} keys'] * (len(parts) < size))}}}"
    if isinstance(type, Union):
        member = visit.member()
        return "None" if member is None else _child(visit, place.item(member), depth + 1)
    if isinstance(type, Pointer) and type.extent != "c-string":
        if not visit.words()[0]:
            return "None"
        if type.extent == "one":
            return _child(visit, place.target(), 1)
    elif not isinstance(type, Vector | Bag | FixedArray | Tuple | NdArray):
        return reprlib.repr(visit.value())
    shape = visit.shape()
    if len(shape) > 1:
        return f"shape {shape}"
    length = math.prod(shape)
    shown = min(length, _MOST_ITEMS if depth else 0)
    parts = [_child(visit, place.item(i), depth) for i in range(shown)]
    return f"[{', '.join(parts + [f'... {length:,} items'] * (shown < length))}]"


def _child(visit: Visit, child: Place, depth: int) -> str:
    inner = copy.copy(visit)
    try:
        inner.enter(child)
        return _preview(inner, depth - 1)
    except Error as error:
        return f"<{type(error).__name__}>"
