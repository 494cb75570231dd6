"""How a struct's fields are placed, and how its class keeps the result."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from cunest.schema.identifiers import MADE_MODULE
from cunest.schema.model import Field, Struct, Type

# A class keeps its own layouts, so they are collected together.
_LAYOUT = "__cunest_layout__"
_INSTANCES = "__cunest_instances__"


class StructClass(type):
    """Made classes cannot be imported by name. This metaclass lets pickle tell them apart."""


class MadeStruct(metaclass=StructClass):
    pass


def natural_layout(fields: Iterable[Field]) -> tuple[tuple[Field, ...], int, int]:
    """The fields with the offsets that C gives them, and the struct's size and alignment."""
    placed, end, align = [], 0, 1
    for field in fields:
        offset = end + -end % field.type.align
        placed.append(Field(field.name, field.type, offset, field.column, field.omitted))
        end = offset + field.type.size
        align = max(align, field.type.align)
    return tuple(placed), max(1, end + -end % align), align


def register(struct: Struct) -> None:
    """Make `struct` the layout of its class, or of that instance of a generic one."""
    if not struct.arguments:
        setattr(struct.cls, _LAYOUT, struct)
        return
    if _INSTANCES not in vars(struct.cls):
        setattr(struct.cls, _INSTANCES, {})
    vars(struct.cls)[_INSTANCES][struct.arguments] = struct


def layout_of(cls: type, arguments: tuple[Type, ...] = ()) -> Struct | None:
    known = vars(cls)
    found: Struct | None = (
        known.get(_INSTANCES, {}).get(arguments) if arguments else known.get(_LAYOUT)
    )
    return found


def inherited_layout(cls: type) -> Struct | None:
    return getattr(cls, _LAYOUT, None)


def new_dataclass(
    name: str, fields: Iterable[tuple[Any, ...]], doc: str | None = None, is_key: bool = False
) -> type:
    """Each of `fields` is a name, an annotation and perhaps a default."""
    namespace = {"__doc__": doc or f"The struct {name}."}
    cls = dataclasses.make_dataclass(
        name, fields, bases=(MadeStruct,), namespace=namespace, unsafe_hash=is_key
    )
    cls.__module__ = MADE_MODULE
    return cls
