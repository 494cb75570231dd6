"""Finds the pointers that lead into a list's storage, or into a member of a union."""

import functools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from cunest._native import Reach
from cunest.errors import DataError
from cunest.schema.layout import difference, outline
from cunest.schema.model import (
    FixedArray,
    Opaque,
    Pointer,
    Scalar,
    Span,
    String,
    Struct,
    Tuple,
    Type,
    Union,
    Vector,
)
from cunest.schema.names import type_name
from cunest.schema.walk import held_by, inline_kinds, inline_parts, item_type, reachable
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


def refuse_lost_members(visit: Visit, new: bytes) -> None:
    """A pointer to a union's member would read the bytes of the member that takes its place."""
    place, origin, start = visit.place, visit.place.origin, visit.location.address
    if Union not in inline_kinds(place.type) or not may_point_into(origin.types(), place.type):
        return
    old = visit.reader.read(start, len(new))
    for at, member in _lost_members(place.type, 0, old, new):
        if not pointers_to(origin.types(), inline_parts(member)):
            continue
        traces = (
            visit.reader.trace(plan_of(o.type), o.address(), 1, Reach.LINKS) for o in origin.all()
        )
        sources, targets = extents_in(b"".join(found[1] for found in traces)).T - np.uint64(start)
        if ((at <= targets) & (targets < at + member.size) & (sources >= len(new))).any():
            raise DataError(
                f"{place}: a pointer leads to the {type_name(member)} that this would replace with "
                "another member; change that pointer first, or hold the members by pointer, as "
                "cn.Ref[A | B] does"
            )


def _lost_members(type: Type, at: int, old: bytes, new: bytes) -> Iterator[tuple[int, Type]]:
    if Union not in inline_kinds(type):
        return
    if isinstance(type, Union):
        tag = at + type.tag_offset
        if 0 <= (live := old[tag] - type.nullable) < len(type.members):
            member = type.members[live]
            yield from (
                _lost_members(member, at, old, new) if old[tag] == new[tag] else [(at, member)]
            )
    elif isinstance(type, FixedArray):
        for offset in range(at, at + type.size, type.item.size):
            yield from _lost_members(type.item, offset, old, new)
    elif isinstance(type, Struct | Tuple):
        for field in type.fields:
            yield from _lost_members(field.type, at + field.offset, old, new)
