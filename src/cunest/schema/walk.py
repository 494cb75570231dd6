"""Questions about a type and the types under it. All of them are safe on cyclic types."""

from collections.abc import Iterator
from typing import Any

from cunest.schema import model
from cunest.schema.model import Enum, FixedArray, Pointer, Scalar, Struct, Type


def children(type: Type) -> tuple[Type, ...]:
    """The types that `type` holds or points to."""
    if isinstance(type, Struct):
        return tuple(field.type for field in type.fields)
    if isinstance(type, Pointer):
        return (type.target,)
    if isinstance(type, FixedArray | model.Vector | model.Bag | model.NdArray | model.Span):
        return (type.item,)
    return ()


def reachable(*roots: Type) -> Iterator[Type]:
    """Each of `roots` and every type under them, once, in an order that depends on nothing else."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for type in found:
        yield type
        for child in children(type):
            if child not in seen:
                seen.add(child)
                found.append(child)


def element(type: Type) -> Type:
    """`type` without its fixed array dimensions."""
    while isinstance(type, FixedArray):
        type = type.item
    return type


def item_type(type: Any) -> Type:
    """The type of a container's items, or of a pointer's target."""
    item: Type = type.target if isinstance(type, Pointer) else type.item
    return item


def is_flat(type: Type) -> bool:
    """Whether a value is all in its own bytes, so that nothing else is reached through it."""
    type = element(type)
    if isinstance(type, Struct):
        return all(is_flat(field.type) for field in type.fields)
    return isinstance(type, Scalar | Enum)


def inline_order(structs: list[Struct]) -> list[Struct]:
    """`structs`, each after those that it holds by value. Any that holds itself is left out."""
    ordered: list[Struct] = []
    waiting = dict.fromkeys(structs)
    while ready := [
        struct
        for struct in waiting
        if not any(element(field.type) in waiting for field in struct.fields)
    ]:
        ordered += ready
        for struct in ready:
            del waiting[struct]
    return ordered
