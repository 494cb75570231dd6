"""`remove_if` and `absorb`: checks what the types can tell, then queues one kernel."""

import functools
import struct
from contextlib import nullcontext
from typing import NamedTuple

from cunest._native import Lookup, Moves, Nest, recording
from cunest.devices.streams import handle_of
from cunest.errors import ArgumentError
from cunest.schema.layout import difference
from cunest.schema.model import Bag, Field, Pointer, Scalar, Struct, Type, Vector
from cunest.schema.names import type_name
from cunest.schema.walk import inline_parts, is_flat, item_type, reachable
from cunest.views import list_code
from cunest.views.moving import pointers_to
from cunest.views.place import Place, visiting


class _Found(NamedTuple):
    """A header's address in `Nest.known`, and the types of the values on the way to it."""

    address: int
    crossed: frozenset[Type]


class _Refusal(Exception):
    """A message that still lacks the call's path, which takes too long to spell at each call."""


def remove_if(place: Place, field: object, stream: object) -> None:
    try:
        item = _item_of_list(place)
        if not isinstance(field, str):
            raise _Refusal(f"expected the name of a bool field, got {field!r:.60}")
        flag = _flag_in(item, field)
        _refuse_pointers(place)
        _launch("remove_if", [place], stream, *flag)
    except _Refusal as refusal:
        raise ArgumentError(f"{place}.remove_if: {refusal}") from None


def absorb(place: Place, bag: object, stream: object) -> None:
    try:
        item = _item_of_list(place)
        if not isinstance(bag, Place) or type(bag.type) is not Bag:
            got = f"{bag}, a {type_name(bag.type)}" if isinstance(bag, Place) else f"{bag!r:.60}"
            raise _Refusal(f"expected a view of a Bag, got {got}; extend() copies other items in")
        if unlike := difference(item, bag.type.item):
            raise _Refusal(f"the items of {bag} have another layout: {unlike}")
        if bag.origin.nest is not place.origin.nest:
            if not is_flat(item):
                raise _Refusal(
                    f"the bag is in another nest, where what each {type_name(item)} holds would "
                    "stay; keep the list and the bag in one nest, or copy with extend()"
                )
        elif bag.type in _crossed(place) and _path(place)[: len(_path(bag))] == _path(bag):
            raise _Refusal(f"the list is part of an item of {bag}, and would come to hold itself")
        _refuse_pointers(place)
        _refuse_pointers(bag)
        _launch("absorb", [place, bag], stream, bag.type.item.align)
    except _Refusal as refusal:
        raise ArgumentError(f"{place}.absorb: {refusal}") from None


def _item_of_list(place: Place) -> Type:
    place.origin.nest.check_open()
    if not isinstance(place.type, Vector):
        advice = "absorb it into a list first" if type(place.type) is Bag else "use a list"
        raise _Refusal(f"expected a list, but this is a {type_name(place.type)}; {advice}")
    return place.type.item


@functools.lru_cache(maxsize=512)
def _flag_in(item: Type, name: str) -> tuple[int, bool]:
    """The field's offset, and whether the item is a pointer to the struct that has it."""
    record = item.target if isinstance(item, Pointer) and item.extent == "one" else item
    if not isinstance(record, Struct):
        raise _Refusal(f"the items are {type_name(item)}, and only a struct has a field {name!r}")
    flags = {field.name: field.offset for field in record.fields if _is_bool(field.type)}
    if name in flags:
        return flags[name], record is not item
    advice = f"its bool fields are {', '.join(flags)}" if flags else "give it a bool field"
    for field in record.fields:
        if field.name == name:
            raise _Refusal(f"{record.name}.{name} is {type_name(field.type)}, not bool; {advice}")
    raise _Refusal(f"{record.name} has no field {name!r}; {advice}")


def _is_bool(type: Type) -> bool:
    return isinstance(type, Scalar) and type.dtype.kind == "b"


def _refuse_pointers(place: Place) -> None:
    if pointer := _pointer_into(place.origin.types(), item := item_type(place.type)):
        raise _Refusal(
            f"{pointer} may point into the items of {place}, which would move; hold an index or "
            f"an id in its place, or hold the items by pointer, as cn.Ref[{type_name(item)}] does"
        )


@functools.lru_cache(maxsize=512)
def _pointer_into(roots: tuple[Type, ...], item: Type) -> str | None:
    """A pointer under `roots` of a type to lead into an item's own bytes, in words.

    The blocks of an item's containers stay where they are, so pointers into those do no harm.
    """
    found = pointers_to(roots, inline_parts(item))
    for holder in reachable(*roots):
        for field in holder.fields if isinstance(holder, Struct) else ():
            if field.type in found:
                return f"{type_name(holder)}.{field.name}"
    return f"a {type_name(found[0])}" if found else None


def _launch(kernel: str, places: list[Place], stream: object, *words: int) -> None:
    handle = handle_of(stream)
    nests = list(dict.fromkeys(place.origin.nest for place in places))
    if nests[0].device is not nests[-1].device:
        raise _Refusal("the list and the bag are on different devices; copy with extend()")
    unmoved: dict[Nest, tuple[dict[object, _Found], int]] = {}

    def params() -> bytes:
        addresses = [_address(place, handle) for place in places]
        if odd := [place for place, at in zip(places, addresses, strict=True) if at % 8]:
            raise _Refusal(f"{odd[0]} is misaligned in a packed struct, so no kernel can use it")
        unmoved.update((nest, (_unmoved(nest, places), nest.moves + 1)) for nest in nests)
        return struct.pack(f"{len(places) + len(words)}Q", *addresses, *words)

    list_code.launch(kernel, item_type(places[0].type), nests, handle, params)
    # A launch forgets every address, but this one moves only the items of `places`.
    for nest, (found, moves) in unmoved.items():
        nest.remember(found, moves)


def _unmoved(nest: Nest, changed: list[Place]) -> dict[object, _Found]:
    return {
        key: found
        for key, found in list(nest.known.items())
        if isinstance(found, _Found)
        and (
            found.crossed.isdisjoint(place.type for place in changed)
            or (nest is changed[0].origin.nest and key == (_Found, *_path(changed[0])))
        )
    }


def _address(place: Place, stream: int) -> int:
    """Where the header is. This waits only if it must read the device and has not done so yet."""
    nest = place.origin.nest
    nest.check_open()
    is_array = isinstance(place.type, Vector) and isinstance(place.type.item, Scalar)
    may_be_borrowed = is_array and bool(nest.borrowed())
    if place.fixed is not None and not may_be_borrowed:
        return place.fixed
    if place.fixed is None and (recording() or nest.device.is_capturing(stream)):
        raise _Refusal(
            f"{place} lies behind a pointer or in a list, so a graph cannot keep its address; "
            "make it the root or a field of the root"
        )
    key = (_Found, *_path(place))
    if (found := nest.known.get(key)) is None:
        # A borrowed array stays so, whatever a replay does.
        with nullcontext() if place.fixed is None else Lookup(), visiting(place) as visit:
            if may_be_borrowed and visit.words()[0] and not visit.words()[2]:
                raise _Refusal("the array is borrowed, so its size is fixed; assign a copy first")
            found = _Found(visit.location.address, _crossed(place))
            # A module's variables share one nest, and move when the module is built again.
            if not place.origin.locate and nest.moved_by_replays is Moves.NOTHING:
                nest.known[key] = found
    return int(found.address)


def _path(place: Place) -> tuple[object, ...]:
    keys = (each.key for each in place.chain()[1:])
    return (place.origin.name, *(key.name if isinstance(key, Field) else key for key in keys))


def _crossed(place: Place) -> frozenset[Type]:
    return frozenset(each.type for each in place.chain()[:-1])
