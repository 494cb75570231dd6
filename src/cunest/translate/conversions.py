"""How a value gets the type that its place has, or else the place the value's."""

from __future__ import annotations

import dataclasses
import enum
import types
from typing import TYPE_CHECKING

import numpy as np

from cunest.schema.enums import is_literal
from cunest.schema.model import (
    Bag,
    Enum,
    FixedArray,
    Map,
    NdArray,
    Pointer,
    Scalar,
    Span,
    Struct,
    Tuple,
    Type,
    Union,
    Vector,
)
from cunest.schema.walk import children
from cunest.translate import kinds
from cunest.translate.kinds import BOOL, INT, NONE, STR, UNKNOWN, rank, shown, spelled
from cunest.translate.source import Refusal
from cunest.translate.tree import (
    ITEM,
    TARGET,
    Address,
    Allocate,
    Call,
    Compute,
    Const,
    Convert,
    Display,
    Expr,
    Name,
    Part,
    Static,
    Take,
    placeholders,
)

if TYPE_CHECKING:
    from cunest.translate.body import Body


class Transient:
    """What must be used where it is written, such as a generator."""

    advice = "loop over it here, or make it a list"


def need_storable(value: Static) -> None:
    if isinstance(value.value, Transient):
        raise Refusal(f"a kernel cannot keep this for later; {value.value.advice}")


def need_value(value: Expr) -> Expr:
    if isinstance(value, Static):
        need_storable(value)
        given = value.value
        is_named = callable(given) or isinstance(given, types.ModuleType)
        what = getattr(given, "__name__", "it") if is_named else f"a {type(given).__name__}"
        raise Refusal(
            f"{what} is not a value that a kernel can hold; use the types that a nest holds"
        )
    return value


def known(value: Expr) -> Expr:
    if need_value(value).type == UNKNOWN:
        raise Refusal(
            "nothing tells the type of this; annotate the container that it comes from, as in "
            "`found: list[int] = []`"
        )
    return value


# ---- Unions and pointers ------------------------------------------------------------------------


def member(value: Expr, number: int, error: str = "TypeError") -> Expr:
    """The thread fails if another member is live."""
    union = value.type
    assert isinstance(union, Union)
    text = "the value is None" if kinds.is_optional(union) else "the value is of another type"
    code = f'py::member<{number + union.nullable}>({{0}}, PY_HERE, "{error}", "{text}")'
    return loaded(Part(union.members[number], code, [value]))


def holds(value: Expr, number: int) -> Expr:
    assert isinstance(value.type, Union)
    return Compute(BOOL, f"(py::tag_of({{0}}) == {number + value.type.nullable})", [value])


def possible(value: Expr) -> list[int]:
    """The members that a union's value may be, apart from None."""
    among = value.among if isinstance(value, Name) else None
    numbers = range(len(children(value.type)))
    return [number for number in numbers if among is None or number in among] or list(numbers)


def narrowest(value: Expr) -> Expr:
    """A name as the one member that tests have left, unless only the union can be referred to."""
    among = value.among if isinstance(value, Name) else None
    if not (isinstance(type := value.type, Union) and among and among == {*possible(value)[:1]}):
        return value
    (number,) = among
    is_kept = kinds.is_mutable(type.members[number]) and not kinds.is_optional(type)
    return value if is_kept else member(value, number)


def choice(test: Expr, first: Expr, second: Expr) -> Expr:
    """Between plain values of one type."""
    return Compute(first.type, "({0} ? {1} : {2})", [test, first, second])


def definite(body: Body, value: Expr, error: str = "TypeError") -> Expr:
    """A value that is no union, no pointer and not None."""
    type = known(value).type
    if isinstance(type, Pointer):
        code = f'py::member<1>({{0}}, PY_HERE, "{error}", "the value is None")'
        return Part(type.target, code, [value], TARGET)
    if not isinstance(type, Union):
        return value
    numbers = possible(value)
    if len(numbers) == 1:
        return definite(body, member(base(body, value), numbers[0], error), error)
    if any(rank(type.members[number]) < 0 for number in numbers):
        raise Refusal(f"this may be {shown(type)}; give it a name, and test that with isinstance")
    value = base(body, value)
    *others, result = members = [member(value, number, error) for number in numbers]
    wide: Type = UNKNOWN
    for each in members:
        wide = kinds.join(wide, each.type)
    result = cast(result, wide)
    for number, each in zip(numbers, others, strict=False):
        result = choice(holds(value, number), cast(each, wide), result)
    return result


def base(body: Body, value: Expr) -> Expr:
    """A form whose parts can be referred to."""
    is_new = not isinstance(value, Name | Part) and kinds.is_mutable(value.type)
    return body.kept(value) if is_new else value


def loaded(place: Part) -> Expr:
    """What Python sees at a place."""
    type = place.type
    if isinstance(type, NdArray):
        return Part(Span(type.item, type.ndim), "py::array_of({0})", [place])
    if isinstance(type, Scalar) and type.dtype == np.float16:
        return Compute(Scalar(np.dtype(np.float32)), "float({0})", [place])
    if isinstance(type, Enum) and is_literal(type):
        classes = {label.__class__ for _, label in type.labels}
        if classes == {int}:
            return Compute(INT, "py::Int({0})", [place])
        if classes == {str}:
            return by_member(place, {n: Const(STR, label) for n, label in type.labels})
    return place


def by_member(value: Expr, results: dict[int, Expr]) -> Expr:
    """The result for the number of an enum's member."""
    *others, (_, result) = results.items()
    for number, each in reversed(others):
        result = choice(Compute(BOOL, f"(py::Int({{0}}) == {number})", [value]), each, result)
    return result


def numeric(body: Body, value: Expr) -> Expr:
    value = definite(body, value)
    if isinstance(value.type, Enum) and issubclass(value.type.cls, enum.IntEnum | enum.IntFlag):
        return Compute(INT, "py::Int({0})", [value])
    return value


def integer(body: Body, value: Expr) -> Expr:
    """As an index or a count."""
    if rank((value := numeric(body, value)).type) not in (0, 1):
        advice = "; use // or int()" if rank(value.type) == 2 else ""
        raise Refusal(f"expected an integer, got {shown(value.type)}{advice}")
    if isinstance(value.type, Scalar) and value.type.dtype == np.uint64:
        return Compute(INT, "py::as_int({0}, PY_HERE)", [value])
    return cast(value, INT)


def cast(value: Expr, type: Type) -> Expr:
    """A number as another."""
    if isinstance(value, Const) and rank(type) >= rank(value.type):
        return Const(type, value.value)
    if spelled(value.type) == spelled(type):
        return value if value.type == type else Compute(type, "{0}", [value])
    return Compute(type, f"py::to<{spelled(type)}>({{0}})", [value])


# ---- Widening -----------------------------------------------------------------------------------


def is_open(value: Expr) -> bool:
    """Whether its type was inferred, and so can still widen."""
    if isinstance(value, Name):
        return not (value.variable.is_declared or value.variable.is_anchored)
    if isinstance(value, Part):
        whole = value.args[0]
        is_fixed = isinstance(whole.type, Struct | Pointer) or kinds.is_array(whole.type)
        return not is_fixed and is_open(whole)
    return not (isinstance(value, Call) and value.function.returns_anchored)


def is_anchored(value: Expr) -> bool:
    return kinds.is_mutable(value.type) and not is_open(value)


def widen(body: Body, value: Expr, type: Type) -> bool:
    """Make an open place, or what a function returns, hold `type` too."""
    if not is_open(value) or (type := kinds.join(value.type, type)) == value.type:
        return False
    if isinstance(value, Name):
        body.widen(value.variable, type)
    elif isinstance(value, Call):
        body.program.widen_result(value.function, type, by_caller=True)
    elif isinstance(value, Part):
        return widen(body, value.args[0], _around(value.args[0].type, value, type))
    return isinstance(value, Name | Call)


def _around(whole: Type, part: Part, wider: Type) -> Type:
    if isinstance(whole, Map):
        is_key = whole.value is None or part.code.startswith("py::key_in")
        return whole if is_key else dataclasses.replace(whole, value=wider)
    if isinstance(whole, Tuple):
        return kinds.tuple_of(wider if each == part.type else each for each in whole.items)
    return kinds.with_item(whole, wider) if isinstance(whole, Vector | Bag | FixedArray) else wider


def item_for(body: Body, container: Expr, value: Expr, key: bool = False) -> Expr:
    """`value` as an item of the container, or as a key, which may widen that."""
    whole, given = container.type, kinds.as_item(need_value(value).type)
    item = children(whole)[0 if key else -1]
    if is_open(container) and not kinds.is_array(whole):
        item = kinds.join(item, given)
        if isinstance(whole, Map):
            wider: Type = dataclasses.replace(whole, **{"key" if key else "value": item})  # type: ignore[arg-type]
        else:
            wider = kinds.with_item(whole, item)
        widen(body, container, wider)
    return convert(body, value, item)


# ---- Converting ---------------------------------------------------------------------------------


def bound(body: Body, value: Expr, type: Type) -> Expr:
    """For a name, which refers to the same object if that can have the name's type."""
    if kinds.is_mutable(value.type) and isinstance(value, Name | Part):
        alike = [
            t for t in kinds.alternatives(type)[0] if kinds.family(t) == kinds.family(value.type)
        ]
        widen(body, value, type if isinstance(value.type, Union) or not alike else alike[0])
    return convert(body, value, type)


def convert(body: Body, value: Expr, type: Type) -> Expr:
    source = need_value(value).type
    if source in (type, UNKNOWN):
        return value
    if 0 <= rank(source) <= rank(type):
        return cast(value, type)
    if isinstance(value, Display) and (display := _redisplayed(body, value, type)):
        return display
    if isinstance(type, Enum) and (label := _labelled(value, type)):
        return label
    if isinstance(type, Pointer) and type.target in kinds.alternatives(source)[0]:
        return _pointer_to(body, value, type)
    if kinds.converts(source, type):
        if spelled(source) == spelled(type) and isinstance(value, Name | Part | Call):
            return value
        return Convert(type, f"py::to<{spelled(type)}>({{0}})", [value], [Take(0, "")])
    if isinstance(type, Union) and not isinstance(source, Union):
        for each in type.members:
            if kinds.family(each) == kinds.family(source) or isinstance(each, Enum):
                inner = convert(body, value, each)
                return value if inner is value else convert(body, inner, type)
    if kinds.family(source) == kinds.family(type) or isinstance(type, Union):
        wider = kinds.join(source, type)
        if kinds.converts(wider, type) and widen(body, value, wider):
            return value  # the function is read again
    if isinstance(source, Union | Pointer):
        return convert(body, definite(body, value), type)
    advice = "; apply int() or round()" if (rank(source), rank(type)) == (2, 1) else ""
    raise Refusal(f"expected {shown(type)}, got {shown(source)}{advice}")


def display(body: Body, items: list[Expr], type: Type) -> Expr:
    wanted = kinds.items_of(type) or children(type) * len(items)
    args = [
        item
        if isinstance(item.type, Span) and kinds.converts(item.type, each)
        else convert(body, item, each)
        for item, each in zip(items, wanted, strict=True)
    ]
    maker = "tuple_of" if kinds.items_of(type) else "list_of"
    slots = placeholders(len(args))
    takes = [Take(at, ITEM) for at in range(len(args))]
    return Display(type, f"py::{maker}<{spelled(type)}>({slots})", args, takes)


def _redisplayed(body: Body, value: Display, type: Type) -> Expr | None:
    wanted = kinds.items_of(type)
    if isinstance(type, Vector | Bag) or (wanted and len(wanted) == len(value.args)):
        return display(body, list(value.args), type)
    return None


def _labelled(value: Expr, type: Enum) -> Expr | None:
    if not is_literal(type):
        is_number = rank(value.type) == 1 and issubclass(type.cls, int)
        return Compute(type, f"{spelled(type)}({{0}})", [value]) if is_number else None
    if not isinstance(value, Const):
        if value.type == STR or rank(value.type) == 1:
            raise Refusal(
                f"only a constant can be assigned to a {shown(type)}; test for each, or use an Enum"
            )
        return None
    for number, label in type.labels:
        if label == value.value and label.__class__ is value.value.__class__:
            return Const(type, number)
    raise Refusal(f"{value.value!r} is not a value of {shown(type)}")


def _pointer_to(body: Body, value: Expr, type: Pointer) -> Expr:
    target = type.target
    if isinstance(value, Name | Part | Call) and kinds.is_mutable(target):
        if widen(body, value, Pointer(target, nullable=False)) or is_open(value):
            return value  # the function is read again
        if kinds.is_optional(value.type):
            return Address(type, "py::refer({0})", [value])
        return Address(type, "(&{0})", [definite(body, value)])
    if isinstance(value.type, Union):
        value = body.held(value)
        present = _pointer_to(body, definite(body, value), type)
        return choice(
            Compute(BOOL, "py::is_none({0})", [value]),
            convert(body, Const(NONE, None), Pointer(target)),
            present,
        )
    return Allocate(type, f"py::allocated<{spelled(target)}>({{0}})", [value], [Take(0, "")])
