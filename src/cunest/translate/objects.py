"""Attributes, and the methods through which a class defines its own operators."""

import enum
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from cunest.schema import records
from cunest.schema.enums import numbers_by_name
from cunest.schema.model import Enum, Pointer, Scalar, Span, Struct, Type, Union
from cunest.schema.walk import pointee
from cunest.threads import Coordinates
from cunest.translate import containers, kinds
from cunest.translate.body import Body
from cunest.translate.comparisons import both, negated, own_method, plain_truth
from cunest.translate.constants import constant, literal
from cunest.translate.conversions import (
    Transient,
    base,
    by_member,
    cast,
    convert,
    definite,
    holds,
    known,
    loaded,
    member,
    possible,
)
from cunest.translate.kinds import BOOL, INT, NONE, STR, rank, shown
from cunest.translate.source import Refusal
from cunest.translate.tree import IS_NONE, Compute, Const, Expr, Name, Part, Static, static


def class_of(type: Type) -> Any:
    """That of a struct or an enum, also behind a pointer or in an optional."""
    members, _ = kinds.alternatives(type)
    return getattr(pointee(members[0]), "cls", None) if len(members) == 1 else None


def special(body: Body, value: Expr, name: str, *args: Expr) -> Expr | None:
    """The result of a method such as `__add__`, if the user's class has it."""
    cls = None if isinstance(value, Static) else class_of(value.type)
    method = cls and own_method(cls, name)
    return body.call(static(method), as_self(body, value), *args) if method else None


def as_self(body: Body, value: Expr) -> Expr:
    """A pointer stays one, so that the method can store `self`."""
    if isinstance(type := value.type, Pointer):
        code = '(&py::member<1>({0}, PY_HERE, "AttributeError", "the value is None"))'
        return (
            Compute(Pointer(type.target, nullable=False), code, [value]) if type.nullable else value
        )
    return definite(body, value, "AttributeError")


def is_none(value: Expr) -> Expr:
    members, nullable = kinds.alternatives(known(value).type)
    if not members or not (nullable or isinstance(value.type, Union)):
        return Const(BOOL, nullable)
    return Compute(BOOL, "py::is_none({0})", [value])


def truth(body: Body, value: Expr) -> Expr:
    cls = class_of(known(value).type)
    name = next((n for n in ("__bool__", "__len__") if cls and own_method(cls, n)), None)
    if name is None:
        is_numbered = isinstance(value.type, Enum) and issubclass(cls, int | enum.Flag)
        return Compute(BOOL, "(py::Int({0}) != 0)", [value]) if is_numbered else plain_truth(value)
    value, answer = body.held(value), body.variable("truth")
    body.branch(
        is_none(value),
        lambda: body.assign(answer, Const(BOOL, False)),
        lambda: body.assign(answer, plain_truth(special(body, value, name) or value)),
    )
    return Name(BOOL, answer)


def for_members(body: Body, value: Expr, name: str, use: Callable[[Expr], Expr]) -> Expr:
    """`use` of a union's live member. One that lacks the attribute fails, as in Python."""
    type = known(value).type
    if not isinstance(type, Union):
        return use(value)
    numbers = possible(value)
    having = [n for n in numbers if _has(type.members[n], name)] or numbers[:1]
    if len(having) == 1:
        return use(member(base(body, value), having[0], "AttributeError"))
    value, result = body.held(value), body.variable(name)

    def from_on(at: int) -> None:
        if at == len(having):
            return body.fail("AttributeError", f"the value has no attribute {name!r}")
        return body.branch(
            holds(value, having[at]),
            lambda: body.assign(result, use(member(value, having[at]))),
            lambda: from_on(at + 1),
        )

    from_on(0)
    return Name(result.type, result)


def _has(type: Type, name: str) -> bool:
    type = pointee(type)
    if isinstance(type, Struct) and any(field.name == name for field in type.fields):
        return True
    return any(hasattr(cls, name) for cls in classes_of(type))


def classes_of(type: Type) -> tuple[Any, ...]:
    """What Python's value is an instance of. A mixed number has several."""
    match type:
        case Pointer(target):
            return classes_of(target)
        case Struct() | Enum():
            return (dict,) if issubclass(type.cls, dict) else (type.cls,)
        case Scalar() if rank(type) >= 0:
            plain = (bool, int, float, complex)[: rank(type) + 1]
            return plain if kinds.is_mixed(type) else plain[-1:]
    if kinds.is_array(type):
        return (np.ndarray,)
    if type in (STR, kinds.BYTES):
        return (str if type == STR else bytes,)
    return (tuple if kinds.is_tuple(type) else getattr(type, "as_class", None) or list,)


def instance_test(value: Expr, wanted: tuple[type, ...]) -> tuple[Expr, frozenset[int] | None]:
    """`isinstance`, and the members of a union for which it holds."""
    members, _ = kinds.alternatives(known(value).type)
    chosen = []
    for number, each in enumerate(members):
        answers = {issubclass(cls, wanted) for cls in classes_of(each)}
        if len(answers) > 1:
            raise Refusal(
                "this is an int or a float in Python, and a kernel keeps only its value; make it "
                "always one"
            )
        chosen += [number] * answers.pop()
    none = is_none(value)
    test = none if issubclass(types.NoneType, wanted) else Const(BOOL, False)
    if not isinstance(value.type, Union):
        return both(test, negated(none), "||") if chosen else test, None
    for number in chosen:
        test = both(test, holds(value, number), "||")
    return test, frozenset(chosen + [IS_NONE] * issubclass(types.NoneType, wanted))


def attribute(body: Body, value: Expr, name: str) -> Expr:
    if not isinstance(value, Static):
        return for_members(body, value, name, lambda each: _attribute(body, each, name))
    if isinstance(owner := value.value, Coordinates) and name in ("x", "y", "z"):
        return Compute(INT, f"py::Int({owner.builtin}.{name})", [])
    if isinstance(owner, Transient) or not hasattr(owner, name):
        raise Refusal(f"{getattr(owner, '__name__', 'this')} has no attribute {name!r}")
    return constant(body, getattr(owner, name))


def _attribute(body: Body, given: Expr, name: str) -> Expr:
    type = (value := definite(body, given, "AttributeError")).type
    if isinstance(type, Struct) and not issubclass(type.cls, dict):
        for field in type.fields:
            if field.name == name:
                return loaded(containers.field_of(body, value, field))
        if any(each.name == name for each in records.declared_in(type.cls)):
            raise Refusal(f"{type.name}.{name} is HostOnly; give it a type that a nest holds")
    if isinstance(type, Enum) and name in ("name", "value"):
        members = {n: getattr(type.cls[key], name) for key, n in numbers_by_name(type).items()}
        if name == "value" and not type.labels:
            return Compute(INT, "py::Int({0})", [value])
        labels = {number: literal(each) for number, each in members.items()}
        wide = containers.joined_type([each or static(None) for each in labels.values()])
        return by_member(
            body.held(value), {n: convert(body, e, wide) for n, e in labels.items() if e}
        )
    if isinstance(type, Struct | Enum) and not issubclass(type.cls, dict):
        found = inspect.getattr_static(type.cls, name, _MISSING)
        if isinstance(found, property):
            return body.call(static(found.fget), as_self(body, given))
        if isinstance(found, types.FunctionType | functools.cached_property):
            raise Refusal(
                f"a kernel cannot keep {name} for later; call it here, or make it a property"
            )
        if found is not _MISSING:
            body.checked(value)
            return constant(body, getattr(type.cls, name))
    if kinds.is_array(type) and name in ("shape", "size", "ndim"):
        axes = type.ndim if isinstance(type, Span) else 1
        if name != "shape":
            return (
                Const(INT, axes) if name == "ndim" else Compute(INT, "py::Int({0}.size())", [value])
            )
        codes = (
            [f"py::Int({{0}}.shape({k}))" for k in range(axes)] if axes > 1 else ["py::length({0})"]
        )
        return containers.new_tuple(body, [Compute(INT, code, [value]) for code in codes])
    if isinstance(type, Scalar) and rank(type) == 3 and name in ("real", "imag"):
        half = kinds.real_part(type)
        return cast(Compute(half, f"{{0}}.{name}()", [value]), half)
    fields = (
        f"; it has {', '.join(f.name for f in type.fields)}" if isinstance(type, Struct) else ""
    )
    raise Refusal(f"{shown(type)} has no attribute {name!r}{fields}")


_MISSING = object()


def field_place(body: Body, value: Expr, name: str) -> Part:
    """For a change. `value` is no union."""
    type = (value := definite(body, value, "AttributeError")).type
    containers.need_changeable(value)
    if isinstance(type, Struct) and own_method(type.cls, "__setattr__"):
        raise Refusal(
            f"{type.name} has its own __setattr__, which a kernel would not run; use a method"
        )
    for field in type.fields if isinstance(type, Struct) and not issubclass(type.cls, dict) else ():
        if field.name == name:
            return containers.field_of(body, value, field)
    raise Refusal(f"{shown(type)} has no field {name!r}; declare it in the dataclass")


def set_attribute(body: Body, record: Expr, name: str, value: Expr) -> None:
    if isinstance(record, Static):
        raise Refusal(
            "a kernel cannot change what is outside it; put the value in a nest, and pass that"
        )
    if isinstance(record.type, Union) and len(possible(record)) > 1:
        value = body.held(value)

    def use(each: Expr) -> Expr:
        found = inspect.getattr_static(class_of(each.type), name, None)
        if isinstance(found, property) and found.fset:
            body.call(static(found.fset), as_self(body, each), value)
        else:
            place = field_place(body, each, name)
            containers.store(body, place, convert(body, value, place.type))
        return Const(NONE, None)

    for_members(body, record, name, use)
