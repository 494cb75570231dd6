"""Makes the Python classes of C++ structs and enums.

Equal definitions get the same class, so a value passes between modules and out of a pickle.
"""

from __future__ import annotations

import dataclasses
import enum
import threading
from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

from cunest.schema.annotations import register, type_of
from cunest.schema.identifiers import python_name
from cunest.schema.layout import fingerprint
from cunest.schema.model import Enum, Pointer, Scalar, Struct
from cunest.schema.names import cpp_name
from cunest.schema.walk import reachable

_MODULE = "cunest.structs"

_classes: WeakValueDictionary[object, type[Any]] = WeakValueDictionary()
_lock = threading.Lock()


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
        cls: Any = _classes.get(key) or enum.IntEnum(name, named, module=_MODULE)
        _classes[key] = cls
    return cls  # type: ignore[no-any-return]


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
    fields = [
        (
            f.name,
            cpp_name(f.type),
            f.type.dtype.type(0).item() if isinstance(f.type, Scalar) else None,
        )
        for f in struct.fields
    ]
    doc = f"C++'s `{struct.name}`. A field that is left out or None is zero."
    cls = dataclasses.make_dataclass(struct.name, fields, namespace={"__doc__": doc})
    cls.__module__ = _MODULE
    return cls
