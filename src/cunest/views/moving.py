"""Finds the pointers that lead into a list's storage, so that they can follow it when it grows."""

import functools

import numpy as np

from cunest._native import Reach
from cunest.schema.model import Opaque, Pointer, String, Type, Vector
from cunest.schema.walk import held_by, reachable
from cunest.transfer.download import extents_in
from cunest.transfer.plan import plan_of
from cunest.views.place import Visit


@functools.lru_cache(maxsize=512)
def may_point_into(root: Type, part: Type) -> bool:
    """Whether any pointer under `root` is of a type to lead into what `part` holds by value."""
    held = held_by(part)
    has_text = any(isinstance(each, String) for each in held)
    return any(
        each.target in held
        or isinstance(each.target, Opaque)
        or (has_text and each.target.size == 1)
        for each in reachable(root)
        if isinstance(each, Pointer)
    )


def pointers_into(visit: Visit, old: int, capacity: int, new: int, size: int) -> list[int]:
    """Where the pointers to the list's `old` items lie. Its `size` items are now at `new`."""
    place, origin = visit.place, visit.place.origin
    assert isinstance(place.type, Vector)
    if not may_point_into(origin.type, item := place.type.item):
        return []
    with origin.nest.settled() as reader:  # a new look, which sees the new items
        starts = (origin.type, origin.address(), 1), (item, new, size)
        found = [reader.trace(plan_of(type), at, n, Reach.LINKS)[1] for type, at, n in starts]
    sources, targets = extents_in(b"".join(found)).T
    end = old + capacity * item.size
    chosen = (old <= targets) & (targets < end) & (sources != visit.location.address)
    return list(np.unique(sources[chosen]).tolist())
