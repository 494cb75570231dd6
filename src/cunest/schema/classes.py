"""Makes the Python classes of C++ structs, and of rows that come with names and no class.

Equal definitions get the same class, so a value passes between modules and out of a pickle.
"""

import dataclasses
import functools
import threading
import typing
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from cunest.schema import model
from cunest.schema.annotations import type_of
from cunest.schema.identifiers import MADE_MODULE, field_names
from cunest.schema.keys import key_problem
from cunest.schema.layout import fingerprint
from cunest.schema.model import Enum, Field, Opaque, Pointer, Scalar, Struct, Type
from cunest.schema.names import cpp_name
from cunest.schema.records import storage_of
from cunest.schema.structs import natural_layout, new_dataclass, register
from cunest.schema.walk import reachable

_LARGEST_DEFAULT = 4096

_classes: WeakValueDictionary[object, type[Any]] = WeakValueDictionary()
_lock = threading.Lock()


class Column(NamedTuple):
    name: str
    type: Type
    omitted: bool = False


def make_class(struct: Struct) -> None:
    """Set `struct.cls`. Every struct that it reaches must have its fields already."""
    key = (fingerprint(struct), *map(_python_side, reachable(struct)))
    with _lock:
        known = _classes.get(key)
        struct.cls = _classes[key] = known or _dataclass(struct)
        # One description may know of an `alignas` that another could not see.
        if known is None or struct.align > type_of(known).align:
            register(struct)


@functools.lru_cache(maxsize=256)
def row_struct(name: str, columns: tuple[Column, ...], as_dict: bool) -> Struct:
    """Making a class, and its layout, costs more than uploading a short table of many columns."""
    names = field_names(column.name for column in columns)
    fields = [
        Field(field, each.type, 0, None if field == each.name else each.name, each.omitted)
        for field, each in zip(names, columns, strict=True)
    ]
    if as_dict:
        make: Any = typing.TypedDict
        cls = make(name, {column.name: column.type for column in columns})
        cls.__module__ = MADE_MODULE
    else:
        cls = new_dataclass(name, [(field.name, field.type) for field in fields])
    register(struct := Struct(name, cls, *natural_layout(fields)))
    return struct


def _python_side(type: object) -> object:
    """What tells two types with the same layout apart."""
    if isinstance(type, Enum):
        return type.cls
    if isinstance(type, Struct):
        return type.name if type.reflected else type.cls
    return type.extent if isinstance(type, Pointer) else None


def _dataclass(struct: Struct) -> type[Any]:
    fields = [(field.name, cpp_name(field.type), _default(field.type)) for field in struct.fields]
    doc = f"C++'s `{struct.name}`. A field that is left out or None is zero."
    return new_dataclass(struct.name, fields, doc, is_key=not key_problem(struct))


def _default(type: Type) -> Any:
    if isinstance(type, Scalar | Enum | Pointer | Opaque):
        return _zero(type)
    return dataclasses.field(default_factory=functools.partial(_zero, type))


def _zero(type: Type) -> Any:
    """What zero bytes come back as, or None where that is large or has no value."""
    match type:
        case Scalar(dtype):
            return dtype.type(0).item()
        case Enum(labels=()):
            return next((member for member in type.cls if member.value == 0), None)
        case Enum():
            return dict(type.labels).get(0)
        case model.FixedArray(item, length) if type.size <= _LARGEST_DEFAULT:
            return tuple(_zero(item) for _ in range(length))
        case model.Tuple(items):
            return tuple(map(_zero, items))
        case model.Union(members, nullable=False):
            return _zero(members[0])
        case Struct() if storage_of(type.cls) == "attributes" and dataclasses.is_dataclass(
            type.cls
        ):
            value = object.__new__(type.cls)
            for field in type.fields:
                object.__setattr__(value, field.name, _zero(field.type))
            return value
        case model.Vector() | model.Bag() | model.NdArray():
            return []
        case model.Map():
            return type.as_class()
        case model.String(binary):
            return b"" if binary else ""
    return None
