"""Python's own values in a kernel: literals, defaults, and the names of its module and closure."""

import collections
import dataclasses
import enum
from typing import Any

import numpy as np

from cunest.errors import SchemaError
from cunest.schema.annotations import type_of
from cunest.schema.model import Enum, Map, Scalar, Struct, Type, Vector
from cunest.translate import containers, kinds
from cunest.translate.body import Body
from cunest.translate.conversions import display
from cunest.translate.kinds import BOOL, BYTES, COMPLEX, FLOAT, INT, NONE, STR, Number
from cunest.translate.source import Refusal
from cunest.translate.tree import Const, Expr, Name, Static, static

_MOST_ITEMS = 512


def literal(value: Any) -> Const | None:
    if isinstance(value, enum.Enum):
        own = layout(value.__class__)
        assert isinstance(own, Enum)
        return Const(own, next((n for n, each in own.labels if each is value), value.value))
    if isinstance(value, np.generic):
        if value.dtype.kind in "mM":
            return Const(kinds.number(value.dtype), value.astype(np.int64).item())
        return (
            Const(kinds.number(value.dtype, True), value.item())
            if value.dtype.kind in "biufc"
            else None
        )
    if isinstance(value, bool) or value is None:
        return Const(NONE if value is None else BOOL, value)
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise Refusal(
                "an integer in a kernel has 64 bits, and wraps; mask with & 0xFFFFFFFFFFFFFFFF"
            )
        wide = INT if value < 2**63 else kinds.number(np.dtype(np.uint64))
        return Const(Number(INT.dtype, small=True) if 0 <= value < 128 else wide, value)
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            is_small = float(np.float32(value)) == value
        return Const(Number(FLOAT.dtype, small=True) if is_small else FLOAT, value)
    types: dict[object, Type] = {complex: COMPLEX, str: STR, bytes: BYTES}
    return Const(types[value.__class__], value) if value.__class__ in types else None


def layout(annotation: object) -> Type:
    try:
        return type_of(annotation)
    except SchemaError as error:
        raise Refusal(str(error)) from None


def constant(body: Body, value: Any) -> Expr:
    """A container is made once for each call of the function, and must not be changed."""
    if found := literal(value) or body.constants.get(id(value)):
        return found
    with body.block() as making:
        made = new_value(body, value)
        if not isinstance(made, Static) and kinds.is_object(made.type):
            variable = body.variable("constant")
            variable.type, variable.is_declared, variable.is_constant = made.type, True, True
            made = body.constants[id(value)] = body.assign(variable, made)
    body.prologue += making
    return Name(made.type, made.variable) if isinstance(made, Name) else made


def new_value(body: Body, value: Any, depth: int = 0) -> Expr:
    if found := literal(value):
        return found
    cls = value.__class__
    is_listed = cls in (tuple, list, set, frozenset, dict) or (
        cls is np.ndarray and value.ndim == 1
    )
    if depth > 16 or (is_listed and len(value) > _MOST_ITEMS):
        raise Refusal("this constant is too large for a kernel's code; pass it in a nest")

    def parts(values: Any) -> list[Expr]:
        return [new_value(body, each, depth + 1) for each in values]

    if (dataclasses.is_dataclass(cls) or hasattr(cls, "_fields")) and not isinstance(value, type):
        struct = layout(cls)
        assert isinstance(struct, Struct)
        return containers.new_object(
            body, struct, parts(getattr(value, f.name) for f in struct.fields)
        )
    if not is_listed:
        if cls in (collections.Counter, collections.defaultdict, collections.OrderedDict):
            raise Refusal(f"a constant {cls.__name__} cannot be read; make it a plain dict")
        return static(value)
    if cls is np.ndarray:
        return display(body, parts(value), Vector(layout(value.dtype), as_array=True))
    if cls in (tuple, list):
        return (containers.new_tuple if cls is tuple else containers.new_list)(body, parts(value))
    made = containers.empty(body, Map(kinds.UNKNOWN, kinds.UNKNOWN if cls is dict else None, cls))
    for key in value if cls is dict else sorted(value, key=repr):
        if cls is dict:
            containers.set_entry(body, made, *parts([key, value[key]]))
        else:
            containers.add_key(body, made, *parts([key]))
    return made


def number_type(given: Expr) -> Scalar:
    type = layout(given.value) if isinstance(given, Static) else None
    if not isinstance(type, Scalar):
        raise Refusal("expected a type of number, such as cn.f32 or np.int32")
    return type
