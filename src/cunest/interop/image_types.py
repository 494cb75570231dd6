"""The types section of a pickled image: a JSON table of every type under the root's."""

import copyreg
import json
from collections.abc import Sequence
from typing import Any, TypeVar, assert_never

import numpy as np

from cunest._native import ARENA_BYTES
from cunest.errors import DataError, SchemaError
from cunest.interop.image_format import LARGEST_ALIGN_BITS, damaged
from cunest.schema import model
from cunest.schema.annotations import instance_of, type_of
from cunest.schema.classes import Column, make_class, row_struct
from cunest.schema.dtypes import scalar_of, structured_dtype, type_of_dtype
from cunest.schema.enums import EnumClass, is_literal, literal_of, make_enum, numbers_by_name
from cunest.schema.layout import difference
from cunest.schema.markers import MAX_NDIM
from cunest.schema.model import Count, Enum, Field, Scalar, Struct, Type
from cunest.schema.records import storage_of
from cunest.schema.structs import StructClass
from cunest.schema.unions import MOST_ITEMS, with_pointers
from cunest.schema.walk import inline_order, reachable
from cunest.transfer.plan import plan_of

T = TypeVar("T")

_MALFORMED = (ArithmeticError, LookupError, RuntimeError, SyntaxError, TypeError, ValueError)


def encode(root: Type) -> tuple[bytes, tuple[type, ...]]:
    """The section, and the user's classes. Those that cunest made are rebuilt from their layout."""
    types = list(reachable(root))
    while arguments := [a for t in types for a in _arguments(t) if a not in types]:
        types = list(reachable(*types, *arguments))
    numbers = {each: number for number, each in enumerate(types)}
    classes: list[type] = []

    def class_number(cls: type) -> int | None:
        if _is_made(cls):
            return None
        classes.append(cls)
        return len(classes) - 1

    def record(type: Type) -> list[object]:
        match type:
            case Scalar():
                return ["scalar", type.dtype.name]
            case Enum() if is_literal(type):
                return ["literal", [label for _, label in type.labels]]
            case Enum(name, cls, base):
                return ["enum", name, class_number(cls), base.dtype.name, numbers_by_name(type)]
            case Struct(name, cls) if type.dtype is not None and _is_made(cls):
                return ["dtype", name, _described(type.dtype)]
            case Struct(name, cls) if _is_made(cls) and not type.reflected:
                columns = [[f.key, numbers[f.type], f.omitted] for f in type.fields]
                return ["columns", name, columns, storage_of(cls) == "keys"]
            case Struct(name, cls):
                fields = [[f.name, numbers[f.type], f.offset] for f in type.fields]
                generic = [numbers[argument] for argument in _arguments(type)]
                return ["struct", name, class_number(cls), type.size, type.align, fields, *generic]
            case model.Tuple(items):
                return ["tuple", [numbers[item] for item in items]]
            case model.Union(members, nullable):
                return ["union", [numbers[member] for member in members], nullable]
            case model.FixedArray(item, length):
                return ["fixed", numbers[item], length]
            case model.Rows(item):
                return ["rows", numbers[item]]
            case model.Row(item):
                return ["row", numbers[item]]
            case model.Vector(item, as_array, as_class):
                return [
                    "vector",
                    numbers[item],
                    as_array,
                    *([as_class.__name__] if as_class else []),
                ]
            case model.String(binary):
                return ["string", binary]
            case model.Bag(item):
                return ["bag", numbers[item]]
            case model.Map(as_class=cls):
                return [cls.__name__, *(numbers[part] for part in type.item.items)]
            case model.NdArray(item, ndim):
                return ["ndarray", numbers[item], ndim]
            case model.Span(item, ndim):
                return ["span", numbers[item], ndim]
            case model.Pointer(target, Count(text, terms), nullable):
                return ["pointer", numbers[target], [text, terms], nullable]
            case model.Pointer(target, extent, nullable):
                return ["pointer", numbers[target], extent, nullable]
            case model.Opaque(name, size, align, reason):
                return ["opaque", name, size, align, reason]
        assert_never(type)

    text = json.dumps([record(each) for each in numbers], separators=(",", ":"))
    return text.encode(), tuple(classes)


def decode(section: bytes, classes: Sequence[type]) -> Type:
    """The root's type, made of `classes` as they are now, if their layouts are still the same."""
    try:
        root = _Decoder(json.loads(section), classes).run()
        plan_of(root)
    except DataError:
        raise
    except SchemaError as error:
        raise damaged(f"its types cannot be laid out: {error}") from None
    except _MALFORMED as error:
        raise damaged("its table of types is malformed") from error
    return root


def load_class(section: bytes, classes: Sequence[type]) -> type:
    described = decode(section, classes)
    if not isinstance(described, Struct | Enum):
        raise damaged("it describes no class")
    return described.cls


def _reduce_class(cls: type) -> Any:
    """So that a host value of one of `module.structs` can be pickled too."""
    is_ours = _is_made(cls) and not cls.__module__.startswith("cunest.schema")
    return (load_class, encode(type_of(cls))) if is_ours else cls.__qualname__


def _arguments(type: Type) -> list[Type]:
    return list(map(with_pointers, type.arguments)) if isinstance(type, Struct) else []


def _described(dtype: np.dtype[Any]) -> object:
    """JSON that `_dtype` reads. NumPy's own descriptions lose gaps and the order of fields."""
    if dtype.names and dtype.fields:
        fields = ((name, *dtype.fields[name][:2]) for name in dtype.names)
        listed = [[name, _described(inner), offset] for name, inner, offset in fields]
        return {"fields": listed, "size": dtype.itemsize}
    return [_described(dtype.base), dtype.shape] if dtype.shape else dtype.str


def _dtype(described: Any) -> np.dtype[Any]:
    if isinstance(described, str):
        return np.dtype(described)
    if isinstance(described, list):
        return np.dtype((_dtype(described[0]), tuple(described[1])))
    names, formats, offsets = zip(*described["fields"], strict=True)
    return structured_dtype(names, [*map(_dtype, formats)], offsets, described["size"])


def _is_made(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "cunest"


copyreg.pickle(StructClass, _reduce_class)
copyreg.pickle(EnumClass, _reduce_class)


class _Decoder:
    def __init__(self, records: Any, classes: Sequence[type]) -> None:
        self._records = _of(list, records)
        self._classes = classes
        self._types: dict[int, Type] = {}
        self._structs: list[tuple[Struct, Type | None, Any]] = []

    def run(self) -> Type:
        root = self._type(0)
        for struct, _, fields in self._structs:
            struct.fields = tuple(
                Field(_of(str, name), self._type(type), _bounded(offset, ARENA_BYTES))
                for name, type, offset in fields
            )
        for struct, now, _ in self._structs:
            if now and (change := difference(struct, now)):
                raise _changed(getattr(now, "cls", type(now)), change)
        made = [struct for struct, now, _ in self._structs if now is None]
        if len(inline_order(made)) < len(made):
            raise ValueError("a struct holds itself")
        for struct in made:
            if any(field.offset + field.type.size > struct.size for field in struct.fields):
                raise ValueError("a field lies outside its struct")
        for struct in made:
            make_class(struct)
        return root

    def _type(self, number: Any) -> Type:
        if _bounded(number, len(self._records) - 1) not in self._types:
            self._types[number] = type = self._build(self._records[number])
            _bounded(type.size, ARENA_BYTES)
        return self._types[number]

    def _build(self, record: Any) -> Type:
        match record:
            case ["scalar", name]:
                return _scalar(name)
            case ["enum", str(name), number, base, dict(members)]:
                return self._enum(name, number, _scalar(base), members)
            case ["struct", str(name), number, size, align, list(fields), *generic]:
                now = None if number is None else self._layout_now(number, generic)
                stored = Struct(name, object, (), _bounded(size, ARENA_BYTES), _align(align), True)
                self._structs.append((stored, now, fields))
                return now or stored
            case ["literal", list(labels)] if labels:
                return literal_of(labels)
            case ["dtype", str(name), dict(described)]:
                return type_of_dtype(_dtype(described), name)
            case ["columns", str(name), list(columns), bool(as_dict)]:
                given = (Column(_of(str, k), self._type(t), _of(bool, o)) for k, t, o in columns)
                return row_struct(name, tuple(given), as_dict)
            case ["tuple", list(items)] if 0 < len(items) <= MOST_ITEMS:
                return model.Tuple(tuple(map(self._type, items)))
            case ["union", list(members), bool(nullable)] if 0 < len(members) + nullable <= 256:
                return model.Union(tuple(map(self._type, members)), nullable)
            case ["vector", item, False, "tuple"]:
                return model.Vector(self._type(item), False, tuple)
            case ["vector", item, True, "recarray"]:
                return model.Vector(_of(Struct, self._type(item)), True, np.recarray)
            case ["fixed", item, length]:
                inner = self._type(item)
                return model.FixedArray(inner, _bounded(length, ARENA_BYTES if inner.size else 0))
            case ["vector", item, bool(as_array)]:
                return model.Vector(self._type(item), as_array)
            case ["string", bool(binary)]:
                return model.String(binary)
            case ["bag", item]:
                return model.Bag(self._type(item))
            case ["dict", key, value]:
                return model.Map(self._type(key), self._type(value))
            case ["set" | "frozenset" as name, key]:
                return model.Map(self._type(key), None, set if name == "set" else frozenset)
            case ["rows", row]:
                return model.Rows(_of(model.Row, self._type(row)))
            case ["row", item]:
                return model.Row(self._type(item))
            case ["ndarray", item, ndim] if ndim:
                return model.NdArray(_of(Scalar, self._type(item)), _bounded(ndim, MAX_NDIM))
            case ["span", item, ndim]:
                return model.Span(self._type(item), _bounded(ndim, MAX_NDIM))
            case ["pointer", target, extent, bool(nullable)]:
                return self._pointer(self._type(target), extent, nullable)
            case ["opaque", str(name), size, align, str(reason)]:
                return model.Opaque(name, _bounded(size, ARENA_BYTES), _align(align), reason)
        raise ValueError("an unknown kind of type")

    def _pointer(self, target: Type, extent: Any, nullable: bool) -> Type:
        if extent in ("one", "block") or (extent == "c-string" and target == _scalar("int8")):
            return model.Pointer(target, extent, nullable)
        text, terms = extent
        checked = tuple((_of(int, k), tuple(_of(str, n) for n in names)) for k, names in terms)
        return model.Pointer(target, Count(_of(str, text), checked), nullable)

    def _enum(self, name: str, number: Any, base: Scalar, members: dict[str, Any]) -> Type:
        if base.dtype.kind not in "biu":
            raise ValueError("an enum that is no integer")
        if number is None:
            return Enum(name, make_enum(name, {k: _of(int, v) for k, v in members.items()}), base)
        cls = self._class(number)
        now = type_of(cls)
        if not isinstance(now, Enum) or now.base != base:
            raise _changed(cls, f"it was an enum of {base.dtype}")
        numbers = numbers_by_name(now)
        for key, value in members.items():
            if numbers.get(key) != value:
                raise _changed(cls, f"{name}.{key} was {value}")
        return now

    def _layout_now(self, number: Any, generic: list[Any]) -> Type:
        cls = self._class(number)
        return instance_of(cls, map(self._type, generic)) if generic else type_of(cls)

    def _class(self, number: Any) -> type:
        return _of(type, self._classes[_bounded(number, len(self._classes) - 1)])


def _changed(cls: type, change: str) -> DataError:
    return damaged(f"the layout of {cls.__name__} has changed since it was pickled ({change})")


def _of(kind: type[T], value: object) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}")
    return value


def _bounded(value: object, highest: int) -> int:
    if not 0 <= (number := _of(int, value)) <= highest:
        raise ValueError("a number is out of range")
    return number


def _align(value: object) -> int:
    if (align := _bounded(value, 1 << LARGEST_ALIGN_BITS)).bit_count() != 1:
        raise ValueError("an alignment is not a power of two")
    return align


def _scalar(name: Any) -> Scalar:
    if (scalar := scalar_of(np.dtype(_of(str, name)))) is None or scalar.dtype.name != name:
        raise ValueError("an unknown scalar")
    return scalar
