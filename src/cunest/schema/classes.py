"""Makes the Python classes of C++ structs and enums.

Equal definitions get the same class, so a value passes between modules and out of a pickle.
"""

import dataclasses
import enum
import functools
import threading
from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

from cunest.schema import model
from cunest.schema.annotations import register, type_of
from cunest.schema.identifiers import python_name
from cunest.schema.layout import fingerprint
from cunest.schema.model import Enum, Opaque, Pointer, Scalar, Struct, Type
from cunest.schema.names import cpp_name
from cunest.schema.walk import reachable

_MODULE = "cunest.structs"
_LARGEST_DEFAULT = 4096

_classes: WeakValueDictionary[object, type[Any]] = WeakValueDictionary()
_lock = threading.Lock()


class StructClass(type):
    """Made classes cannot be imported by name. These metaclasses let pickle tell them apart."""


class EnumClass(enum.EnumType):
    pass


class _Struct(metaclass=StructClass):
    pass


class _Enum(enum.IntEnum, metaclass=EnumClass):
    pass


def make_class(struct: Struct) -> None:
    """Set `struct.cls`. Every struct that it reaches must have its fields already."""
    key = (fingerprint(struct), *map(_python_side, reachable(struct)))
    with _lock:
        known = _classes.get(key)
        struct.cls = _classes[key] = known or _dataclass(struct)
        # One description may know of an `alignas` that another could not see.
        if known is None or struct.align > type_of(known).align:
            register(struct)


def make_enum(name: str, members: Mapping[str, int]) -> type[enum.Enum]:
    key = (name, *members.items())
    with _lock:
        named = {_member_name(member): value for member, value in members.items()}
        base: Any = _Enum
        cls: type[enum.Enum] = _classes.get(key) or base(name, named, module=_MODULE)
        _classes[key] = cls
    return cls


def _member_name(name: str) -> str:
    """`enum` reserves names with underscores at both ends, and `mro`."""
    reserved = name == "mro" or (name.startswith("_") and name.endswith("_"))
    return f"{name}value" if reserved else python_name(name)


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
    cls = dataclasses.make_dataclass(
        struct.name, fields, bases=(_Struct,), namespace={"__doc__": doc}
    )
    cls.__module__ = _MODULE
    return cls


def _default(type: Type) -> Any:
    if isinstance(type, Scalar | Enum | Pointer | Opaque):
        return _zero(type)
    return dataclasses.field(default_factory=functools.partial(_zero, type))


def _zero(type: Type) -> Any:
    """What zero bytes come back as, or None where that is large or has no value."""
    match type:
        case Scalar(dtype):
            return dtype.type(0).item()
        case Enum(_, cls):
            return next((member for member in cls if member.value == 0), None)
        case model.FixedArray(item, length) if type.size <= _LARGEST_DEFAULT:
            return tuple(_zero(item) for _ in range(length))
        case Struct():
            value = object.__new__(type.cls)
            for field in type.fields:
                object.__setattr__(value, field.name, _zero(field.type))
            return value
        case model.Vector() | model.Bag() | model.NdArray():
            return []
        case model.String(binary):
            return b"" if binary else ""
    return None
