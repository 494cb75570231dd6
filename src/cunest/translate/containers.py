"""Making containers and objects, and reaching their items and fields."""

import collections
import functools
from collections.abc import Sequence

from cunest.schema.keys import key_problem
from cunest.schema.model import (
    Bag,
    Field,
    FixedArray,
    Map,
    Row,
    Scalar,
    Span,
    String,
    Struct,
    Tuple,
    Type,
    Union,
    Vector,
)
from cunest.schema.walk import array_form, children
from cunest.translate import kinds
from cunest.translate.body import Body
from cunest.translate.comparisons import need_comparable
from cunest.translate.conversions import (
    base,
    choice,
    convert,
    definite,
    display,
    integer,
    item_for,
    loaded,
    need_value,
)
from cunest.translate.kinds import BOOL, INT, NONE, UNKNOWN, shown, spelled
from cunest.translate.source import Refusal
from cunest.translate.tree import (
    AT,
    ITEM,
    Compute,
    Const,
    Display,
    Effect,
    Expr,
    Part,
    Take,
    placeholders,
)

Ends = Sequence[Expr]
"""A slice's start and stop, each an int or None, and its step."""


def encoding(text: Expr) -> str:
    return "py::Bytes" if text.type == kinds.BYTES else "py::Str"


def one_byte(body: Body, number: Expr) -> Expr:
    return Compute(kinds.BYTES, "py::from_byte({0}, PY_HERE)", [integer(body, number)])


def joined_type(values: Sequence[Expr]) -> Type:
    types = (kinds.as_item(need_value(value).type) for value in values)
    start: Type = UNKNOWN
    return functools.reduce(kinds.join, types, start)


def new_list(body: Body, items: list[Expr]) -> Expr:
    return display(body, items, Vector(joined_type(items)))


def new_tuple(body: Body, items: list[Expr]) -> Expr:
    if not items:
        return display(body, [], Vector(UNKNOWN, as_class=tuple))
    types = (kinds.as_item(need_value(item).type) for item in items)
    return display(body, items, kinds.tuple_of(types))


def new_object(body: Body, struct: Struct, values: Sequence[Expr]) -> Expr:
    pairs = zip(values, struct.fields, strict=True)
    args = [convert(body, value, field.type) for value, field in pairs]
    slots = placeholders(len(args))
    takes = [Take(at, field.name) for at, field in enumerate(struct.fields)]
    return Compute(struct, f"py::object_of<{spelled(struct)}>({slots})", args, takes)


def empty(body: Body, type: Type, name: str = "made") -> Expr:
    """A variable, to be filled."""
    variable = body.variable(name)
    body.widen(variable, type)
    return body.assign(variable, Compute(variable.type, f"{spelled(variable.type)}()", []))


def copy_items(value: Expr, type: Type, code: str, *others: Expr) -> Expr:
    """A new container, which in Python would share the items of `value`."""
    return Compute(type, code, [value, *others], [Take(0, ITEM, ITEM)])


def append(body: Body, items: Expr, value: Expr) -> Expr:
    effect = Effect.KEEPS if isinstance(items.type, Bag) else Effect.MOVES
    args = [items, item_for(body, items, value)]
    return body.change(
        "py::append({0}, {1})", args, step=ITEM, effect=effect, takes=[Take(1, ITEM)]
    )


def extended(body: Body, items: Expr, more: Expr) -> bool:
    """Whether one step could append all of another list."""
    if not (isinstance(items.type, Vector) and isinstance(more.type, Vector)):
        return False
    with body.block():  # only for its effect on the types
        item_for(body, items, loaded(Part(item_type(more.type), "py::nth({0}, 0)", [more], ITEM)))
    if is_plain := kinds.converts(more.type.item, items.type.item):
        code, takes = "py::extend({0}, {1})", [Take(1, ITEM, ITEM)]
        body.change(code, [items, more], step=ITEM, effect=Effect.MOVES, takes=takes)
    return is_plain


def new_key(body: Body, entries: Expr, key: Expr) -> Expr:
    if kinds.is_optional(key.type):
        key = definite(body, key)
    key = item_for(body, entries, key, key=True)
    if not kinds.has_unknown(key.type) and (problem := key_problem(key.type)):
        raise Refusal(problem.replace(kinds.NONE.name, "None"))
    need_comparable(key.type, key.type)
    return key


def given_key(entries: Expr, key: Expr) -> Expr:
    """One to look for."""
    wanted = children(entries.type)[0]
    members = kinds.alternatives(need_value(key).type)[0]
    if wanted != UNKNOWN and not all(
        kinds.converts(t, wanted) or min(kinds.rank(t), kinds.rank(wanted)) >= 0 for t in members
    ):
        raise Refusal(f"the keys are {shown(wanted)}, and this is {shown(key.type)}")
    return key


def add_key(body: Body, keys: Expr, key: Expr) -> Expr:
    return body.change("py::add({0}, {1})", [keys, new_key(body, keys, key)], step=ITEM)


def set_entry(body: Body, entries: Expr, key: Expr, value: Expr, *, is_noted: bool = False) -> None:
    """With `is_noted`, the caller tells aliases.py where the value comes from."""
    args = [entries, new_key(body, entries, key), item_for(body, entries, value)]
    effect = Effect.DESTROYS if kinds.is_object(args[2].type) else Effect.KEEPS
    takes = [] if is_noted else [Take(2, ITEM)]
    body.change("py::set_item({0}, {1}, {2})", args, step=ITEM, effect=effect, takes=takes)


def contains(entries: Expr, key: Expr) -> Expr:
    return Compute(BOOL, "(py::find({0}, {1}) != nullptr)", [entries, given_key(entries, key)])


def entry(entries: Expr, key: Expr) -> Part:
    value = children(entries.type)[1]
    return Part(value, "py::lookup({0}, {1}, PY_HERE)", [entries, given_key(entries, key)], ITEM)


def field_of(body: Body, record: Expr, field: Field) -> Part:
    place = f"{{0}}.{field.name}"
    code = f"py::value_at({place})" if isinstance(field.type, FixedArray) else place
    return Part(field.type, code, [base(body, record)], field.name)


def item_type(type: Type) -> Type:
    """Of a list or an array, as Python sees it."""
    if isinstance(type, Span) and type.ndim > 1:
        return Span(type.item, type.ndim - 1)
    item = children(type)[0]
    is_numpy = isinstance(item, Scalar) and (kinds.is_array(type) or isinstance(type, Row))
    return kinds.number(item.dtype, True) if is_numpy and isinstance(item, Scalar) else item


def fixed_items(body: Body, value: Expr) -> list[Expr] | None:
    """Those of a tuple of fixed length, or of a named one."""
    if isinstance(value, Display) and kinds.items_of(value.type):
        return [body.checked(each) for each in value.args]
    is_named = isinstance(value.type, Struct) and issubclass(value.type.cls, tuple)
    return _items_in(body, body.held(value)) if is_named or kinds.items_of(value.type) else None


def _items_in(body: Body, value: Expr) -> list[Expr]:
    if isinstance(type := value.type, Struct) and issubclass(type.cls, tuple):
        return [loaded(field_of(body, value, field)) for field in type.fields]
    items = kinds.items_of(type) or ()
    return [
        loaded(Part(each, f"py::item<{at}>({{0}})", [value], ITEM)) for at, each in enumerate(items)
    ]


def as_sequence(body: Body, value: Expr) -> Expr:
    """A tuple of several types as one of their union, so that any index can reach an item."""
    if isinstance(value.type, Tuple | Struct) and (items := fixed_items(body, value)):
        return base(body, display(body, items, FixedArray(joined_type(items), len(items))))
    return value


def length(value: Expr) -> Expr:
    type = array_form(value.type)
    if isinstance(type, String):
        return Compute(INT, f"py::characters<{encoding(value)}>({{0}})", [value])
    if isinstance(type, Tuple | FixedArray) or (
        isinstance(type, Struct) and issubclass(type.cls, tuple)
    ):
        return Const(INT, len(kinds.items_of(type) or children(type)))
    if not isinstance(type, Vector | Bag | Map | Span):
        raise Refusal(f"{shown(type)} has no length")
    return Compute(INT, "py::length({0})", [value])


def place_at(body: Body, container: Expr, index: Expr) -> Part:
    """Of a list, an array, a tuple or a TypedDict."""
    type, container = container.type, base(body, container)
    if isinstance(type, Struct) and issubclass(type.cls, dict):
        found = [f for f in type.fields if isinstance(index, Const) and f.key == index.value]
        if not found:
            raise Refusal(
                f"use one of the keys {', '.join(repr(f.key) for f in type.fields)}, as a constant"
            )
        return field_of(body, container, found[0])
    if isinstance(type, Span) and (indices := fixed_items(body, index)):
        if len(indices) > type.ndim:
            raise Refusal(
                f"the array has {type.ndim} dimension(s), and this is {len(indices)} indices"
            )
        for each in indices[:-1]:
            container = place_at(body, container, each)
        return place_at(body, container, indices[-1])
    type = (container := as_sequence(body, container)).type
    if not isinstance(type, Vector | Bag | Span | FixedArray):
        raise Refusal(f"{shown(type)} cannot be indexed")
    return Part(item_type(type), AT, [container, integer(body, index)], ITEM)


def item_at(body: Body, container: Expr, index: Expr) -> Expr:
    type = container.type
    if isinstance(type, String):
        args = [container, integer(body, index)]
        code = f"py::character_at<{encoding(container)}>({{0}}, {{1}}, PY_HERE)"
        return (
            Compute(INT, f"py::Int(py::Bytes::code({code}))", args)
            if type.binary
            else Part(type, code, args)
        )
    if isinstance(type, Map) and type.value:
        return _value_of(body, base(body, container), index, type)
    if isinstance(index, Const) and kinds.rank(index.type) == 1:
        if isinstance(container, Display):
            items = fixed_items(body, container)
        else:
            container = base(body, container)
            items = None if isinstance(type, FixedArray) else _items_in(body, container)
        if items and -len(items) <= index.value < len(items):
            return items[index.value]  # type: ignore[no-any-return]
    value = loaded(place_at(body, container, index))
    if isinstance(type, Struct) and any(
        f.omitted and f.key == getattr(index, "value", None) for f in type.fields
    ):
        return definite(body, value, "KeyError")
    return value


def _value_of(body: Body, entries: Expr, key: Expr, type: Map) -> Expr:
    if type.as_class is collections.defaultdict:
        key = body.held(new_key(body, entries, key))
        body.change("py::entry({0}, {1})", [entries, key], step=ITEM)
    elif kinds.is_counter(type):
        key = body.held(key)
        found = entry(entries, key)
        return choice(contains(entries, key), found, Const(found.type, 0))
    return loaded(entry(entries, key))


def store(body: Body, place: Part, value: Expr) -> None:
    if isinstance(place.type, Span):
        raise Refusal("a kernel assigns an array's items one by one; write a loop")
    is_object = kinds.is_object(place.type)
    is_plain = isinstance(place.type, Scalar) or not (is_object or isinstance(place.type, Union))
    code = (
        "{0} = {1}"
        if is_plain and spelled(value.type) == spelled(place.type)
        else "py::put({0}, {1})"
    )
    effect = Effect.DESTROYS if is_object else Effect.KEEPS
    body.change(code, [place, value], effect=effect, takes=[Take(1, "")])


def need_changeable(container: Expr) -> None:
    type = container.type
    is_frozen = isinstance(type, Struct) and kinds.is_frozen(type)
    if (
        is_frozen
        or isinstance(type, String)
        or kinds.is_tuple(type)
        or kinds.family(type) is frozenset
    ):
        raise Refusal(f"a {shown(type)} cannot be changed; make a new one")


def set_item(body: Body, container: Expr, index: Expr, value: Expr) -> None:
    need_changeable(container := base(body, container))
    if isinstance(container.type, Map) and container.type.value:
        return set_entry(body, container, index, value)
    place = place_at(body, container, index)
    is_list = isinstance(container.type, Vector | Bag)
    return store(
        body,
        place,
        item_for(body, container, value) if is_list else convert(body, value, place.type),
    )


def slice_ends(body: Body, given: Sequence[Expr]) -> Ends:
    start, stop, step = (
        each
        if each.type == NONE
        or (at < 2 and kinds.is_optional(each.type) and kinds.rank(children(each.type)[0]) == 1)
        else integer(body, each)
        for at, each in enumerate(given)
    )
    return start, stop, Const(INT, 1) if step.type == NONE else step


def sliced(body: Body, value: Expr, ends: Ends) -> Expr:
    type, step = value.type, ends[2]
    if isinstance(type, String):
        if isinstance(step, Const) and step.value == 1:
            return Part(
                type, f"py::substring<{encoding(value)}>({{0}}, {{1}}, {{2}})", [value, *ends[:2]]
            )
        return Compute(
            type,
            f"py::stepped<{encoding(value)}>({{0}}, {{1}}, {{2}}, {{3}}, PY_HERE)",
            [value, *ends],
        )
    if kinds.is_array(type):
        raise Refusal("a slice of an array would share its memory; index it in a loop over a range")
    bounds = [each.value for each in ends if isinstance(each, Const)]
    if len(bounds) == 3 and bounds[2] and (items := fixed_items(body, value)):
        return new_tuple(body, items[slice(*bounds)])
    type = (value := as_sequence(body, value)).type
    if not isinstance(type, Vector | Bag | FixedArray) or kinds.is_deque(type):
        raise Refusal(f"{shown(type)} cannot be sliced")
    result = Vector(type.item, as_class=tuple if kinds.is_tuple(type) else None)
    return copy_items(
        value, result, f"py::slice<{spelled(result)}>({{0}}, {{1}}, {{2}}, {{3}}, PY_HERE)", *ends
    )


def need_list(value: Expr, what: str) -> Vector:
    need_changeable(value)
    if not isinstance(type := value.type, Vector) or type.as_array:
        advice = "; declare it as a list" if kinds.is_array(type) or isinstance(type, Bag) else ""
        raise Refusal(f"{what} needs a list, and this is {shown(type)}{advice}")
    return type
