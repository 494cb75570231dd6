"""Turns Python annotations and dataclasses into the type model."""

from __future__ import annotations

import dataclasses
import enum
import functools
import threading
import types
import typing
from collections.abc import Iterable
from typing import Any, get_args, get_origin

import numpy as np

from cunest.errors import SchemaError
from cunest.schema import forward, markers, model
from cunest.schema.identifiers import check_identifier
from cunest.schema.model import Enum, Field, Pointer, Scalar, Struct, Type
from cunest.schema.names import CPP_SCALARS, type_name
from cunest.schema.walk import element, inline_order, item_type

MAX_NESTING = 32
"""How many containers one annotation may nest."""

# A class keeps its own layout, so the two are collected together.
_LAYOUT = "__cunest_layout__"

_PLAIN: dict[type, Type] = {
    bool: Scalar(np.dtype(np.bool_)),
    int: Scalar(np.dtype(np.int64)),
    float: Scalar(np.dtype(np.float64)),
    str: model.String(),
    bytes: model.String(binary=True),
}

_SCALARS = {np.dtype(name): Scalar(np.dtype(name)) for name in CPP_SCALARS}

_lock = threading.RLock()


def type_of(annotation: object) -> Type:
    """The layout of an annotation such as `list[Trace]`. A class always gives the same `Struct`."""
    if isinstance(annotation, type) and (struct := _layout_of(annotation)):
        return struct
    return shared(types_of([annotation])[0])


@functools.lru_cache(maxsize=256)
def shared(type: Type) -> Type:
    """The one object for types that equal `type`, so that a launch can know it by identity."""
    return type


def types_of(annotations: Iterable[object]) -> list[Type]:
    """The layouts of several annotations, whose forward references may name each other."""
    with _lock:
        reader = _Reader()
        found = [reader.read(annotation, _Place("type", None)) for annotation in annotations]
        reader.finish()
        return found


def register(struct: Struct) -> None:
    """Make `struct` the layout of its class."""
    setattr(struct.cls, _LAYOUT, struct)


def scalar_of(dtype: np.dtype[Any]) -> Scalar | None:
    """The scalar that holds values of `dtype`, or None if device code has no such type."""
    return _SCALARS.get(dtype if dtype.isnative else dtype.newbyteorder())


def _layout_of(cls: type) -> Struct | None:
    return cls.__dict__.get(_LAYOUT)


@dataclasses.dataclass(frozen=True)
class _Place:
    """Where an annotation stands."""

    path: str
    owner: type | None
    depth: int = 0

    def inside(self) -> _Place:
        if self.depth >= MAX_NESTING:
            raise self.error(f"types may nest at most {MAX_NESTING} deep")
        return _Place(self.path, self.owner, self.depth + 1)

    def error(self, message: str) -> SchemaError:
        return SchemaError(f"{self.path}: {message}")


class _Reader:
    """Reads every field before it lays out any struct, because structs refer to each other."""

    def __init__(self) -> None:
        self._new: dict[type, Struct] = {}
        self._found: list[Struct] = []
        self._known: dict[str, type] = {}

    def finish(self) -> None:
        for struct in self._found:
            struct.fields = self._fields(struct.cls)
        structs = self._found
        ordered = inline_order(structs)
        if len(ordered) < len(structs):
            raise _holds_itself([struct for struct in structs if struct not in ordered])
        for struct in ordered:
            _lay_out(struct)
        for struct in ordered:
            register(struct)

    def read(self, annotation: Any, place: _Place) -> Type:
        annotation = self._resolve(annotation, place)
        origin, args = get_origin(annotation), get_args(annotation)
        if origin is typing.Annotated:
            return self._annotated(args[0], args[1:], place)
        if origin is typing.Final:
            return self.read(args[0], place)
        if origin in (typing.Union, types.UnionType):
            return self._optional(annotation, place)
        if origin is list and len(args) == 1:
            return model.Vector(self.read(args[0], place.inside()))
        if origin is tuple:
            return self._tuple(args, place)
        if origin is np.ndarray:
            return self._array(args, place)
        if origin is None and isinstance(annotation, type):
            return self._class(annotation, place)
        if isinstance(annotation, np.dtype) and (scalar := scalar_of(annotation)):
            return scalar
        raise place.error(f"{annotation!r} has no layout in device memory")

    def _resolve(self, annotation: Any, place: _Place) -> Any:
        """Look through text, `NewType` and `type` aliases."""
        for _ in range(MAX_NESTING):
            alias = get_origin(annotation) or annotation
            if isinstance(annotation, typing.ForwardRef):
                annotation = annotation.__forward_arg__
            elif isinstance(annotation, str):
                try:
                    annotation = forward.evaluate(annotation, place.owner, self._known)
                except Exception as error:
                    advice = "; list it in types=" if isinstance(error, NameError) else ""
                    raise place.error(f"cannot evaluate {annotation!r}: {error}{advice}") from None
            elif isinstance(annotation, typing.NewType):
                annotation = annotation.__supertype__
            elif type(alias).__name__ == "TypeAliasType":
                args = get_args(annotation)
                annotation = alias.__value__[args] if args else alias.__value__
            else:
                return annotation
        raise place.error(f"{annotation!r} refers to itself")

    def _annotated(self, base: Any, notes: tuple[Any, ...], place: _Place) -> Type:
        found = self.read(base, place)
        for note in notes:
            if isinstance(note, Scalar):
                found = note
            elif isinstance(note, markers.ndim):
                if not (isinstance(found, model.Vector) and isinstance(found.item, Scalar)):
                    raise place.error(f"ndim applies to an NDArray, not to {type_name(found)}")
                item, n = found.item, note.value
                found = model.Vector(item, as_array=True) if n == 1 else model.NdArray(item, n)
            elif isinstance(note, str) and note == markers.BAG and isinstance(found, model.Vector):
                found = model.Bag(found.item)
            elif isinstance(note, str) and note == markers.ROWS:
                found = model.Rows(model.Row(item_type(item_type(found))))
            elif isinstance(note, str) and note == markers.REF:
                if not isinstance(found, Struct):
                    raise place.error(f"Ref points to a dataclass, not to {type_name(found)}")
                found = Pointer(found, nullable=False)
        return found

    def _optional(self, annotation: Any, place: _Place) -> Type:
        choices = [arg for arg in get_args(annotation) if arg is not type(None)]
        if len(choices) > 1:
            raise place.error(f"{annotation!r} is a union; only `SomeDataclass | None` is allowed")
        target = self.read(choices[0], place.inside())
        if isinstance(target, Pointer):
            target = target.target
        if not isinstance(target, Struct):
            raise place.error(
                f"only a dataclass can be None, not {type_name(target)}; wrap it in one"
            )
        return Pointer(target)

    def _tuple(self, args: tuple[Any, ...], place: _Place) -> Type:
        if not args or any(arg is Ellipsis for arg in args):
            raise place.error("a tuple needs a fixed length of at least 1; use list[T] instead")
        items = {self.read(arg, place.inside()) for arg in args}
        if len(items) > 1:
            raise place.error("a tuple's items must have one type; use a dataclass instead")
        return model.FixedArray(items.pop(), len(args))

    def _array(self, args: tuple[Any, ...], place: _Place) -> Type:
        inner = get_args(args[1]) if len(args) == 2 else ()
        if not inner or inner[0] is Any or isinstance(inner[0], typing.TypeVar):
            raise place.error("an array needs its dtype, as in NDArray[np.float32]")
        item = self.read(inner[0], place.inside())
        if not isinstance(item, Scalar):
            raise place.error(f"an array holds numbers; use list[{type_name(item)}] instead")
        shape = get_args(args[0])
        if len(shape) > 1 and Ellipsis not in shape:
            return model.NdArray(item, len(shape))
        return model.Vector(item, as_array=True)

    def _class(self, cls: type, place: _Place) -> Type:
        if cls in _PLAIN:
            return _PLAIN[cls]
        if issubclass(cls, enum.Enum):
            self._known.setdefault(cls.__name__, cls)
            return _enum(cls, place)
        if dataclasses.is_dataclass(cls):
            self._known.setdefault(cls.__name__, cls)
            return _layout_of(cls) or self._struct(cls)
        if cls in np.sctypeDict.values() and (scalar := scalar_of(np.dtype(cls))):
            return scalar
        example = {list: "list[int]", tuple: "tuple[int, int]", np.ndarray: "NDArray[np.float32]"}
        if cls in example:
            raise place.error(f"{cls.__name__} needs its item type, as in {example[cls]}")
        advice = "" if cls.__module__ in ("builtins", "numpy") else "; make it a dataclass"
        raise place.error(f"{cls.__name__} has no layout in device memory{advice}")

    def _struct(self, cls: type) -> Struct:
        base: Struct | None = getattr(cls, _LAYOUT, None)
        if base and base.reflected:
            if [f.name for f in dataclasses.fields(cls)] != [f.name for f in base.fields]:
                raise SchemaError(f"{cls.__name__}: cannot add fields to C++'s {base.name}")
            register(struct := dataclasses.replace(base, cls=cls))
            return struct
        if cls not in self._new:
            self._new[cls] = Struct(cls.__name__, cls)
            self._found.append(self._new[cls])
        return self._new[cls]

    def _fields(self, cls: type) -> tuple[Field, ...]:
        fields = []
        for field in dataclasses.fields(cls):
            owner = next(
                base
                for base in reversed(cls.__mro__)
                if vars(base).get("__dataclass_fields__", {}).get(field.name) is field
            )
            place = _Place(f"{cls.__name__}.{field.name}", owner)
            check_identifier(field.name, place.path)
            fields.append(Field(field.name, self.read(field.type, place), 0))
        return tuple(fields)


def _enum(cls: type[enum.Enum], place: _Place) -> Enum:
    values = [member.value for member in cls.__members__.values()]
    for value in values:
        if not isinstance(value, int):
            raise place.error(f"the values of {cls.__name__} must be integers, not {value!r}")
    for dtype in (np.int32, np.int64, np.uint64):
        limits = np.iinfo(dtype)
        if all(limits.min <= value <= limits.max for value in values):
            return Enum(cls.__name__, cls, Scalar(np.dtype(dtype)))
    raise place.error(f"the values of {cls.__name__} do not fit in 64 bits")


def _lay_out(struct: Struct) -> None:
    placed, end = [], 0
    for field in struct.fields:
        offset = end + -end % field.type.align
        placed.append(Field(field.name, field.type, offset))
        end = offset + field.type.size
        struct.align = max(struct.align, field.type.align)
    struct.fields = tuple(placed)
    struct.size = max(1, end + -end % struct.align)


def _holds_itself(stuck: list[Struct]) -> SchemaError:
    """Each of `stuck` holds another by value, so following them ends in a cycle."""
    struct = stuck[0]
    for _ in range(len(stuck) + 1):
        holder = struct
        field, struct = next(
            (f, inner)
            for f in holder.fields
            if isinstance(inner := element(f.type), Struct) and inner in stuck
        )
    return SchemaError(
        f"{holder.name}.{field.name}: {struct.name} would contain itself; make the field a pointer "
        f"(`{struct.name} | None` or `cn.Ref[{struct.name}]`) or a list"
    )
