"""Finds the pointers that lead into a list's storage, so that they can follow it when it grows."""

import functools
from collections import defaultdict

import numpy as np

from cunest._native import Reach
from cunest.schema.layout import difference, outline
from cunest.schema.model import Opaque, Pointer, Scalar, Span, String, Type, Vector
from cunest.schema.walk import held_by, item_type, reachable
from cunest.transfer.download import extents_in
from cunest.transfer.plan import plan_of
from cunest.views.place import Visit


def pointers_to(roots: tuple[Type, ...], types: set[Type]) -> list[Type]:
    """The pointer and span types under `roots` that can lead to a layout among `types`."""
    alike = defaultdict(list)
    for type in types:
        alike[outline(type)].append(type)

    def fits(target: Type) -> bool:
        if isinstance(target, Opaque):
            return target.name != "function"
        return target in types or any(not difference(target, t) for t in alike[outline(target)])

    return [t for t in reachable(*roots) if isinstance(t, Pointer | Span) and fits(item_type(t))]


@functools.lru_cache(maxsize=512)
def may_point_into(roots: tuple[Type, ...], part: Type) -> bool:
    """Whether any pointer under `roots` is of a type to lead into what `part` holds by value."""
    held = held_by(part)
    if any(isinstance(each, String) for each in held):
        held |= {Scalar(np.dtype(byte)) for byte in "bB?"}
    return bool(pointers_to(roots, held))


def pointers_into(visit: Visit, old: int, capacity: int, new: int, size: int) -> list[int]:
    """Where the pointers to the list's `old` items lie. Its `size` items are now at `new`."""
    place, origin = visit.place, visit.place.origin
    assert isinstance(place.type, Vector)
    if not may_point_into(origin.types(), item := place.type.item):
        return []
    with origin.nest.settled() as reader:  # a new look, which sees the new items
        starts = [*((each.type, each.address(), 1) for each in origin.all()), (item, new, size)]
        found = [reader.trace(plan_of(type), at, n, Reach.LINKS)[1] for type, at, n in starts]
    sources, targets = extents_in(b"".join(found)).T
    end = old + capacity * item.size
    chosen = (old <= targets) & (targets < end) & (sources != visit.location.address)
    return list(np.unique(sources[chosen]).tolist())
