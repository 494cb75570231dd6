"""The types of `A | B` and `tuple[A, B]`, and which unions hold their structs by pointer."""

import dataclasses
from collections.abc import Iterable, Sequence

from cunest.errors import SchemaError
from cunest.schema import model
from cunest.schema.cycles import on_cycles
from cunest.schema.model import Pointer, Struct, Type, Union
from cunest.schema.walk import pointee, structs_in

MOST_MEMBERS = 127  # of an Arrow union, with one for None
MOST_ITEMS = 12  # of tuple.cuh


def union_of(choices: Iterable[Type], nullable: bool) -> Type:
    """A single struct that may be None is a pointer. Unions among `choices` are taken apart."""
    members: dict[Type, None] = {}
    for choice in choices:
        if isinstance(choice, Union):
            members.update(dict.fromkeys(choice.members))
            nullable |= choice.nullable
        elif isinstance(choice, Pointer):
            members[choice.target if choice.nullable else Pointer(choice.target)] = None
            nullable |= choice.nullable
        else:
            members[choice] = None
    if len(members) > MOST_MEMBERS:
        raise SchemaError(f"a union has at most {MOST_MEMBERS} members; group them in dataclasses")
    (first, *others) = members
    if others:
        return Union(tuple(members), nullable)
    if isinstance(first, Struct | Pointer):
        target = pointee(first)
        return Pointer(target, "one", nullable) if nullable or target is not first else first
    return Union((first,), True) if nullable else first


def tuple_of(items: Sequence[Type]) -> Type:
    if len(set(items)) == 1:
        return model.FixedArray(items[0], len(items))
    if len(items) > MOST_ITEMS:
        raise SchemaError(
            f"a tuple of several types has at most {MOST_ITEMS} items; use a NamedTuple instead"
        )
    return model.Tuple(tuple(items))


def by_pointer(union: Union) -> Union:
    members = (Pointer(each) if isinstance(each, Struct) else each for each in union.members)
    return Union(tuple(members), union.nullable)


def mark_cycles(structs: Sequence[Struct]) -> None:
    """Find those that would hold themselves by value."""
    numbers = {struct: number for number, struct in enumerate(structs)}

    def held(number: int) -> list[int]:
        inner = (each for field in structs[number].fields for each in structs_in(field.type))
        return [numbers[each] for each in inner if each in numbers]

    for number in on_cycles(len(structs), held):
        structs[number].contains_itself = True


def with_pointers(type: Type) -> Type:
    """`type`, where each union with a struct that contains itself holds its structs by pointer."""
    match type:
        case Union(members, nullable):
            union = Union(tuple(map(with_pointers, members)), nullable)
            cyclic = any(isinstance(each, Struct) and each.contains_itself for each in members)
            return by_pointer(union) if cyclic else union
        case model.Tuple(items):
            return model.Tuple(tuple(map(with_pointers, items)))
        case model.Map(_, value) if value is not None:
            return dataclasses.replace(type, value=with_pointers(value))
        case model.Vector(item) | model.Bag(item) | model.FixedArray(item):
            inner = with_pointers(item)
            return type if inner is item else dataclasses.replace(type, item=inner)
    return type
