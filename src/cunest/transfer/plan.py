"""Turns a type into the plan that the native loops follow."""

import functools
import inspect
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, assert_never

import numpy as np

from cunest import _native
from cunest._native import Form, Shape, Storage
from cunest.errors import SchemaError
from cunest.schema import model, records
from cunest.schema.cycles import closure, on_cycles
from cunest.schema.keys import key_problem
from cunest.schema.model import Count, Struct, Type
from cunest.schema.names import type_name
from cunest.schema.walk import is_plain, never_zero, takes_none
from cunest.transfer.fitting import Foreign, member_of
from cunest.transfer.maps import from_keys
from cunest.transfer.members import sure_members
from cunest.transfer.rows import declared_in, declared_name

_Factor: TypeAlias = tuple[int, int, bool]
"""A field's offset and size, and whether it is signed."""

_HEAP_TYPE = 1 << 9


_STORAGES = {"attributes": Storage.ATTRIBUTES, "items": Storage.ITEMS, "keys": Storage.KEYS}


class Part(NamedTuple):
    """One `Attribute` of bindings/plan.hpp: a field, a tuple's item or a union's member."""

    step: int
    offset: int = 0
    name: str = ""
    key: str = ""
    position: int = 0
    descriptor: object = None
    default: records.Default | None = None
    omitted: bool = False


@dataclass(eq=False)
class Step:
    """One `Node` of bindings/plan.hpp. That and core/copy/layout.hpp say what each field means."""

    type: Type
    size: int
    align: int
    nullable: bool
    shape: Shape = Shape.OPAQUE
    form: Form = Form.NONE
    count: _native.Count = _native.Count.ONE
    dtype: np.dtype[Any] | None = None
    length: int = 0
    item: int = 0
    flat: bool = False
    terminated: bool = False
    may_borrow: bool = False
    counts: bool = False
    tracked: bool = False
    recursive: bool = False
    has_holders: bool = False
    in_key: bool = False
    cls: Any = None
    members: dict[Any, Any] | None = None
    numbers: dict[object, int] | None = None
    storage: Storage = Storage.ATTRIBUTES
    has_none: bool = False
    wrap: Callable[[Any], object] | None = None
    absent: list[tuple[str | int, records.Default]] = field(default_factory=list)
    text: str = ""
    fields: list[Part] = field(default_factory=list)
    terms: list[tuple[int, list[_Factor]]] = field(default_factory=list)

    def children(self) -> list[int]:
        if self.shape in (Shape.RECORD, Shape.UNION):
            return [part.step for part in self.fields]
        return [] if self.shape in (Shape.BYTES, Shape.OPAQUE) else [self.item]


@functools.lru_cache(maxsize=512)
def plan_of(type: Type, owner: Struct | None = None) -> _native.Plan:
    """The plan for `type`. `owner` is the struct of which it is a field, for counts to refer to."""
    builder = _Builder(type, owner)
    _find_sharing(builder.steps)
    _find_keys(builder.steps)
    return _native.Plan(builder.steps, Foreign, member_of, builder.plain_attributes)


def has_counts(type: Type) -> bool:
    """Whether the type refers to fields of the struct around it."""
    if isinstance(type, model.Pointer):
        return isinstance(type.extent, Count) or has_counts(type.target)
    return isinstance(type, (model.FixedArray, model.Vector)) and has_counts(type.item)


class _Builder:
    """Numbers the steps. A struct has one step, since objects are identified by it."""

    def __init__(self, root: Type, owner: Struct | None) -> None:
        self.steps: list[Step] = []
        self.plain_attributes = True
        self._owners: list[Struct | None] = []
        self._numbers: dict[object, int] = {}
        self._number(root, owner)
        for step, around in zip(self.steps, self._owners, strict=True):
            self._describe(step, around)

    def _number(self, type: Type, owner: Struct | None) -> int:
        if isinstance(type, Struct):
            owner = type
        reflected = owner is not None and owner.reflected
        counts = has_counts(type)
        key = (type, reflected, owner if counts else None)
        if key not in self._numbers:
            self._numbers[key] = len(self.steps)
            nullable = takes_none(type) or (reflected and not never_zero(type))
            flat = is_plain(type)
            self.steps.append(Step(type, type.size, type.align, nullable, flat=flat, counts=counts))
            self._owners.append(owner)
        return self._numbers[key]

    def _describe(self, step: Step, owner: Struct | None) -> None:
        item: Type | None = None
        match type := step.type:
            case model.Scalar():
                step.shape, step.form = Shape.BYTES, Form.NUMBER
                step.dtype = type.dtype
            case model.Enum():
                step.shape, step.form = Shape.BYTES, Form.ENUM
                step.dtype, step.cls = type.base.dtype, type.cls
                step.members = dict(type.labels) or {
                    m.value: m for m in type.cls.__members__.values()
                }
                if type.labels:
                    step.numbers = {
                        each: n for n, each in type.labels if isinstance(each, str | type.cls)
                    }
            case Struct():
                step.shape, step.form, step.cls = Shape.RECORD, Form.OBJECT, type.cls
                step.dtype = type.dtype
                self._describe_fields(step, type)
            case model.Tuple():
                step.shape, step.form, step.length = Shape.RECORD, Form.TUPLE, len(type.items)
                step.fields = [Part(self._number(f.type, owner), f.offset) for f in type.fields]
            case model.Union(members, nullable):
                step.shape, step.form, step.length = Shape.UNION, Form.UNION, type.tag_offset
                step.fields = [Part(self._number(member, owner)) for member in members]
                step.has_none, step.text = nullable, type_name(type)
                step.members = sure_members(type)
            case model.FixedArray(item, length):
                step.shape, step.form, step.length = Shape.ARRAY, Form.TUPLE, length
            case model.Vector(item):
                step.shape, step.length = Shape.SEQUENCE, 1
                is_array = isinstance(item, Struct) and item.dtype is not None
                step.form = Form.ARRAY if is_array else _form_of_items(item)
                step.form = step.form if type.as_array else Form.LIST
                step.wrap = _as_recarray if type.as_class is np.recarray else type.as_class
            case model.Row(item):
                step.shape, step.form, step.text = Shape.SEGMENTS, _form_of_items(item), "row"
            case model.Bag(item):
                step.shape, step.form, step.text = Shape.SEGMENTS, Form.LIST, "bag"
            case model.Map(key) if problem := key_problem(key):
                step.text = problem
            case model.Map(_, value, cls):
                step.shape, step.form, item = Shape.MAP, Form.MAP, type.item
                step.text = "set" if value is None else "map"
                step.wrap = None if cls is dict else functools.partial(from_keys, cls)
            case model.NdArray(item, ndim):
                step.shape, step.form, step.length = Shape.SEQUENCE, Form.ARRAY, ndim
            case model.String():
                step.shape, step.length, step.terminated, item = Shape.SEQUENCE, 1, True, model.BYTE
                step.form = Form.BYTES if type.binary else Form.STR
            case model.Pointer(item, extent):
                step.shape, step.form = Shape.POINTER, _form_of_items(item)
                if isinstance(extent, Count):
                    step.count, step.text = _native.Count.TERMS, extent.text
                    step.terms = _terms(extent, owner)
                elif extent == "block":
                    step.count = _native.Count.BLOCK
                elif extent == "c-string":
                    step.count, step.form = _native.Count.TERMINATED, Form.STR
                else:
                    step.form = Form.TARGET
            case model.Span():
                step.length = type.ndim
                step.text = f"a {type_name(type)} owns no memory, so it cannot be copied"
            case model.Opaque():
                step.text = f"{type.name} cannot be copied: {type.reason}"
            case _:
                assert_never(type)
        if item is not None:
            step.item, step.may_borrow = self._number(item, owner), isinstance(item, model.Scalar)

    def _describe_fields(self, step: Step, struct: Struct) -> None:
        cls, declared = struct.cls, declared_in(struct)
        adapter = records.adapter_of(cls)
        assert adapter
        for base in () if adapter.native_base else cls.__mro__[:-1]:
            if not base.__flags__ & _HEAP_TYPE:
                raise SchemaError(
                    f"{struct.name}: cannot copy a subclass of {base.__name__}; hold one in a field"
                )
        step.storage, step.length = _STORAGES[adapter.storage], len(declared)
        self.plain_attributes &= not hasattr(cls, "__getattr__")
        positions = {name: at for at, name in enumerate(declared)}
        for each in struct.fields:
            name = declared_name(struct, each)
            descriptor = _descriptor(cls, name) if step.storage is Storage.ATTRIBUTES else None
            is_slot = isinstance(descriptor, types.MemberDescriptorType)
            self.plain_attributes &= is_slot or descriptor is None
            number = self._number(each.type, struct)
            where = (each.offset, each.name, each.key, positions.pop(name))
            step.fields.append(
                Part(number, *where, descriptor, declared[name].default, each.omitted)
            )
        for name, at in positions.items():
            if default := declared[name].default:
                step.absent.append((at if step.storage is Storage.ITEMS else name, default))
        step.absent += adapter.hidden(cls).items()


def _as_recarray(array: np.ndarray[Any, Any]) -> object:
    return array.view(np.recarray)


def _form_of_items(item: Type) -> Form:
    return Form.ARRAY if isinstance(item, model.Scalar) else Form.LIST


def _descriptor(cls: type, name: str) -> object:
    """What reading the attribute goes through, or None if it is simply the instance's own."""
    getter = inspect.getattr_static(cls, "__getattribute__")
    if getter is not object.__getattribute__:
        return getter
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    if isinstance(found, types.MemberDescriptorType) and not issubclass(cls, found.__objclass__):
        return found.__get__
    return found if hasattr(found, "__get__") or hasattr(found, "__set__") else None


def _terms(count: Count, owner: Struct | None) -> list[tuple[int, list[_Factor]]]:
    siblings = {each.name: each for each in owner.fields} if owner else {}

    def sibling(name: str) -> _Factor:
        each = siblings.get(name)
        type = each and (each.type.base if isinstance(each.type, model.Enum) else each.type)
        if each is None or not isinstance(type, model.Scalar) or type.dtype.kind not in "biu":
            raise SchemaError(f"the count {count.text!r} needs an integer field {name!r} beside it")
        return each.offset, type.size, type.dtype.kind == "i"

    return [(factor, [sibling(name) for name in names]) for factor, names in count.terms]


def _find_sharing(steps: list[Step]) -> None:
    """Set `tracked`, `recursive` and `has_holders`, each only where its cost is needed."""

    def by_value(number: int) -> list[int]:
        step = steps[number]
        points = step.form is Form.TARGET and steps[step.item].form is Form.OBJECT
        return [] if points else step.children()

    def above_structs(number: int) -> list[int]:
        return [] if steps[number].form is Form.OBJECT else steps[number].children()

    cyclic = on_cycles(len(steps), by_value)
    held = {child for number in range(len(steps)) for child in by_value(number)}
    for number, step in enumerate(steps):
        if step.form is Form.TARGET:
            steps[step.item].tracked = True
        elif step.form in (Form.LIST, Form.MAP):
            step.recursive = number in cyclic

    parents: list[list[int]] = [[] for _ in steps]
    for number, step in enumerate(steps):
        for child in step.children():
            parents[child].append(number)
    mixed = [n for n in held if steps[n].tracked and steps[n].form is Form.OBJECT]
    for number in closure(mixed, parents.__getitem__):
        steps[number].has_holders = True

    # Raw pointers to arrays may share them, and may form cycles.
    for step in steps:
        if step.recursive and step.shape is Shape.POINTER:
            for number in closure([step.item], above_structs):
                steps[number].tracked |= steps[number].form is Form.OBJECT


def _find_keys(steps: list[Step]) -> None:
    keys = [steps[step.item].fields[0].step for step in steps if step.form is Form.MAP]
    for number in closure(keys, lambda each: steps[each].children()):
        steps[number].in_key = True
