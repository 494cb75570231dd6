"""Turns Python annotations and record classes into the type model."""

from __future__ import annotations

import collections
import collections.abc
import dataclasses
import enum
import functools
import re
import threading
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, get_args, get_origin

import numpy as np

from cunest.errors import SchemaError
from cunest.schema import forward, markers, model, records, unions
from cunest.schema.dtypes import scalar_of, type_of_dtype
from cunest.schema.enums import enum_of, literal_of
from cunest.schema.identifiers import check_identifier, field_names
from cunest.schema.keys import key_problem
from cunest.schema.model import Field, Pointer, Scalar, Struct, Type
from cunest.schema.names import type_name
from cunest.schema.refusals import refusal
from cunest.schema.structs import inherited_layout, layout_of, natural_layout, register
from cunest.schema.walk import inline_order, item_type, structs_in

T = TypeVar("T")

MAX_NESTING = 32
"""How many containers one annotation may nest."""

_LONGEST_NAME = 1000  # ends a generic class that makes ever larger instances of itself

_PLAIN: dict[type, Type] = {
    bool: Scalar(np.dtype(np.bool_)),
    int: Scalar(np.dtype(np.int64)),
    float: Scalar(np.dtype(np.float64)),
    complex: Scalar(np.dtype(np.complex128)),
    str: model.String(),
    bytes: model.String(binary=True),
}
_LISTS = (list, collections.abc.Sequence, collections.abc.MutableSequence)
_DICTS = (
    dict,
    collections.defaultdict,
    collections.OrderedDict,
    collections.abc.Mapping,
    collections.abc.MutableMapping,
)
_SETS = (set, frozenset, collections.abc.Set, collections.abc.MutableSet)
_NEED_DTYPE = (np.void, np.record, np.datetime64, np.timedelta64)

_lock = threading.RLock()


def type_of(annotation: object) -> Type:
    """The layout of an annotation such as `list[Trace]`. A class always gives the same `Struct`."""
    if isinstance(annotation, type) and (struct := layout_of(annotation)):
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
        return list(map(unions.with_pointers, found))


def instance_of(cls: Any, arguments: Iterable[Type]) -> Type:
    """The layout of a generic class with those arguments."""
    return type_of(types.GenericAlias(cls, tuple(arguments)))


@dataclasses.dataclass(frozen=True)
class _Place:
    """Where an annotation stands, and what the annotations around it have said."""

    path: str
    owner: type | None
    bindings: Mapping[object, Type] = dataclasses.field(default_factory=dict)
    dtype: np.dtype[Any] | None = None
    depth: int = 0

    def inside(self) -> _Place:
        if self.depth >= MAX_NESTING:
            raise self.error(
                f"types may nest at most {MAX_NESTING} deep; one that holds itself must do so "
                "through a dataclass"
            )
        return _Place(self.path, self.owner, self.bindings, self.dtype, self.depth + 1)

    def error(self, message: str) -> SchemaError:
        return SchemaError(f"{self.path}: {message}")

    def run(self, make: Callable[..., T], *arguments: object) -> T:
        try:
            return make(*arguments)
        except SchemaError as error:
            raise self.error(str(error)) from None


class _Reader:
    """Reads every field before it lays out any struct, because structs refer to each other."""

    def __init__(self) -> None:
        self._new: dict[tuple[type, tuple[Type, ...]], Struct] = {}
        self._found: list[Struct] = []
        self._known: dict[str, type] = {}
        self._keys: list[tuple[Type, _Place]] = []

    def finish(self) -> None:
        structs = self._found
        for struct in structs:
            struct.fields = self._fields(struct)
        for key, place in self._keys:
            if problem := key_problem(key):
                raise place.error(problem)
        if len(inline_order(structs)) < len(structs):
            unions.mark_cycles(structs)
        for struct in structs:
            struct.fields = tuple(
                dataclasses.replace(field, type=unions.with_pointers(field.type))
                for field in struct.fields
            )
        ordered = inline_order(structs)
        if len(ordered) < len(structs):
            raise _holds_itself([struct for struct in structs if struct not in ordered])
        for struct in ordered:
            struct.fields, struct.size, struct.align = natural_layout(struct.fields)
        for struct in ordered:
            register(struct)

    def read(self, annotation: Any, place: _Place) -> Type:
        annotation = self._resolve(annotation, place)
        if isinstance(annotation, Type):
            return annotation
        origin, args = get_origin(annotation), get_args(annotation)
        if origin is typing.Annotated:
            return self._annotated(args[0], args[1:], place)
        if origin is typing.Final:
            return self.read(args[0], place)
        if origin in (typing.Union, types.UnionType):
            return self._union(args, place)
        if origin is typing.Literal:
            values = [value for value in args if value is not None]
            literal = place.run(literal_of, values or args)
            return unions.union_of([literal], len(values) < len(args))
        if origin in _LISTS and len(args) == 1:
            return model.Vector(self.read(args[0], place.inside()))
        if origin in _DICTS and len(args) == 2:
            return model.Map(self._key(args[0], place), self.read(args[1], place.inside()))
        if origin is collections.Counter and len(args) == 1:
            return model.Map(self._key(args[0], place), _PLAIN[int])
        if origin in _SETS and len(args) == 1:
            cls = frozenset if origin is frozenset else set
            return model.Map(self._key(args[0], place), None, cls)
        if origin is tuple:
            return self._tuple(args, place)
        if origin in (np.ndarray, np.recarray):
            return self._array(origin, args, place)
        if isinstance(annotation, np.dtype):
            return self._dtype(annotation, place)
        if isinstance(annotation, TypeVar):
            if annotation in place.bindings:
                return place.bindings[annotation]
            name = place.owner.__name__ if place.owner else "Box"
            raise place.error(f"{annotation} is not bound; give the arguments, as in {name}[int]")
        if isinstance(origin, type) and records.adapter_of(origin):
            return self._struct(origin, tuple(self.read(arg, place.inside()) for arg in args))
        if origin is None and isinstance(annotation, type):
            return self._class(annotation, place)
        raise place.error(refusal(annotation))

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
        raise place.error(f"{annotation!r} refers to itself; define it through a dataclass")

    def _annotated(self, base: Any, notes: tuple[Any, ...], place: _Place) -> Type:
        for note in notes:
            if isinstance(note, np.dtype):
                place = dataclasses.replace(place, dtype=note)
            elif isinstance(note, Type):
                base = note
            elif _is(note, markers.HOST_ONLY):
                raise place.error("HostOnly applies to a whole field, as in cn.HostOnly[list[T]]")
        found = self.read(base, place)
        for note in notes:
            if isinstance(note, markers.ndim):
                if not (isinstance(found, model.Vector) and isinstance(found.item, Scalar)):
                    raise place.error(f"ndim applies to an NDArray, not to {type_name(found)}")
                found = array_of(found.item, note.value)
            elif isinstance(note, markers.length):
                if type(found) is not model.Vector:
                    raise place.error(f"length applies to tuple[T, ...], not to {type_name(found)}")
                found = model.FixedArray(found.item, note.value)
            elif _is(note, markers.BAG) and isinstance(found, model.Vector):
                found = model.Bag(found.item)
            elif _is(note, markers.ROWS):
                found = model.Rows(model.Row(item_type(item_type(found))))
            elif _is(note, markers.REF):
                if isinstance(found, model.Union) and len(found.members) > 1:
                    found = unions.by_pointer(found)
                elif isinstance(found, Struct):
                    found = Pointer(found, nullable=False)
                else:
                    raise place.error(f"Ref points to a dataclass, not to {type_name(found)}")
        return found

    def _key(self, annotation: Any, place: _Place) -> Type:
        self._keys.append((key := self.read(annotation, place.inside()), place))
        return key

    def _union(self, args: tuple[Any, ...], place: _Place) -> Type:
        choices = [self._resolve(arg, place) for arg in args]
        given = [each for each in choices if each is not None and each is not type(None)]
        members = [self.read(each, place.inside()) for each in given or [type(None)]]
        return place.run(unions.union_of, members, len(given) < len(choices))

    def _tuple(self, args: tuple[Any, ...], place: _Place) -> Type:
        if len(args) == 2 and args[1] is Ellipsis:
            return model.Vector(self.read(args[0], place.inside()), as_class=tuple)
        if not args:
            raise place.error("a tuple needs at least one item; use tuple[T, ...] instead")
        return place.run(unions.tuple_of, [self.read(arg, place.inside()) for arg in args])

    def _array(self, cls: type, args: tuple[Any, ...], place: _Place) -> Type:
        inner = get_args(args[1]) if len(args) == 2 else ()
        is_unbound = inner and isinstance(inner[0], TypeVar) and inner[0] not in place.bindings
        if not inner or inner[0] is Any or is_unbound:
            raise place.error("an array needs its dtype, as in NDArray[np.float32]")
        item = self.read(inner[0], place.inside())
        shape = get_args(args[0])
        ndim = 1 if Ellipsis in shape else max(len(shape), 1)
        return place.run(array_of, item, ndim, cls)

    def _dtype(self, dtype: np.dtype[Any], place: _Place) -> Type:
        name = place.path.replace(".", "_") if place.owner else "Record"
        return place.run(type_of_dtype, dtype, name)

    def _class(self, cls: type, place: _Place) -> Type:
        if cls in _PLAIN:
            return _PLAIN[cls]
        if issubclass(cls, enum.Enum):
            self._known.setdefault(cls.__name__, cls)
            return place.run(enum_of, cls)
        if records.adapter_of(cls):
            return self._struct(cls, ())
        if cls in _NEED_DTYPE and place.dtype is not None:
            return self._dtype(place.dtype, place)
        if cls in np.sctypeDict.values() and (scalar := scalar_of(np.dtype(cls))):
            return scalar
        raise place.error(refusal(cls))

    def _struct(self, cls: type, arguments: tuple[Type, ...]) -> Struct:
        self._known.setdefault(cls.__name__, cls)
        if known := layout_of(cls, arguments) or self._new.get((cls, arguments)):
            return known
        base = inherited_layout(cls)
        if base and base.reflected:
            if [f.name for f in dataclasses.fields(cls)] != [f.name for f in base.fields]:
                raise SchemaError(f"{cls.__name__}: cannot add fields to C++'s {base.name}")
            register(struct := dataclasses.replace(base, cls=cls))
            return struct
        name = "_".join([cls.__name__, *map(type_name, arguments)])
        if "[" in cls.__name__ or arguments:  # pydantic spells an instance's arguments
            name = re.sub(r"\W+", "_", name).rstrip("_")
        if len(name) > _LONGEST_NAME:
            raise SchemaError(
                f"{cls.__name__}: its fields name ever larger instances of it; "
                "give them the class's own arguments"
            )
        struct = self._new[cls, arguments] = Struct(name, cls, arguments=arguments)
        self._found.append(struct)
        return struct

    def _fields(self, struct: Struct) -> tuple[Field, ...]:
        cls, fields = struct.cls, []
        declared, by_key = records.declared_in(cls), records.storage_of(cls) == "keys"
        names = [each.name for each in declared]
        bindings = self._bindings(cls, struct.arguments)
        for each, name in zip(declared, field_names(names) if by_key else names, strict=True):
            place = _Place(f"{struct.name}.{name}", each.owner, bindings.get(each.owner, {}))
            omitted = by_key and each.name in cls.__optional_keys__
            annotation, notes, omitted = self._unwrapped(each.annotation, omitted, place)
            if any(_is(note, markers.HOST_ONLY) for note in notes):
                if each.default is None and not by_key:
                    raise place.error("a HostOnly field comes back as its default; give it one")
                continue
            check_identifier(name, place.path)
            type = self._annotated(annotation, notes, place)
            column = next((note.name for note in notes if isinstance(note, markers.column)), None)
            if by_key:
                if column:
                    raise place.error(f"a TypedDict's key is its column; make the key {column!r}")
                column = None if name == each.name else each.name
                type = unions.union_of([type], True) if omitted else type
            fields.append(Field(name, type, 0, column, omitted))
        return tuple(fields)

    def _unwrapped(
        self, annotation: Any, omitted: bool, place: _Place
    ) -> tuple[Any, tuple[Any, ...], bool]:
        """A field's type, the notes on it, and whether a TypedDict may lack it."""
        notes: tuple[Any, ...] = ()
        while True:
            annotation = self._resolve(annotation, place)
            origin, args = get_origin(annotation), get_args(annotation)
            qualifier = getattr(origin, "_name", None)
            if origin is typing.Annotated:
                notes = (*args[1:], *notes)
            elif qualifier in ("Required", "NotRequired"):
                omitted = qualifier == "NotRequired"
            elif qualifier not in ("Final", "ReadOnly"):
                return annotation, notes, omitted
            annotation = args[0]

    def _bindings(self, cls: type, arguments: tuple[Type, ...]) -> dict[type, dict[object, Type]]:
        """What the type variables of `cls` stand for, and those of each generic base."""
        own = dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False))
        found = {cls: own}
        for base in vars(cls).get("__orig_bases__", cls.__bases__):
            origin, place = get_origin(base) or base, _Place(cls.__name__, cls, own)
            if isinstance(origin, type) and records.adapter_of(origin):
                given = tuple(self.read(arg, place) for arg in get_args(base))
                found = self._bindings(origin, given) | found
                # A TypedDict declares the keys of its bases again, as its own.
                if issubclass(cls, dict):
                    found[cls] = found[origin] | found[cls]
        return found


def array_of(item: Type, ndim: int, cls: type = np.ndarray) -> Type:
    """The type of a NumPy array."""
    if isinstance(item, Scalar):
        return model.Vector(item, as_array=True) if ndim == 1 else model.NdArray(item, ndim)
    if not isinstance(item, Struct) or item.dtype is None:
        raise SchemaError(f"an array holds numbers; use list[{type_name(item)}] instead")
    if ndim > 1:
        raise SchemaError("a structured array must have one dimension; pass array.reshape(-1)")
    return model.Vector(item, True, np.recarray if issubclass(cls, np.recarray) else None)


def _is(note: object, marker: str) -> bool:
    return isinstance(note, str) and note == marker


def _holds_itself(stuck: list[Struct]) -> SchemaError:
    """Each of `stuck` holds another by value, so following them ends in a cycle."""
    struct = stuck[0]
    for _ in range(len(stuck) + 1):
        holder = struct
        field, struct = next(
            (f, inner) for f in holder.fields for inner in structs_in(f.type) if inner in stuck
        )
    return SchemaError(
        f"{holder.name}.{field.name}: {struct.name} would contain itself; make the field a pointer "
        f"(`{struct.name} | None` or `cn.Ref[{struct.name}]`) or a list"
    )
