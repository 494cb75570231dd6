"""The methods of Python's own types. Each takes the body, the object and the call's arguments."""

import ast
import functools
from collections.abc import Callable
from typing import Any

from cunest.schema.model import Bag, Map, Scalar, String, Type, Vector
from cunest.schema.walk import children
from cunest.translate import containers, kinds, loops, objects, operators
from cunest.translate.body import Body
from cunest.translate.comparisons import need_comparable, negated
from cunest.translate.conversions import cast, integer, item_for, known, loaded
from cunest.translate.kinds import BOOL, INT, NONE, UNKNOWN, shown, spelled
from cunest.translate.source import Refusal
from cunest.translate.text_methods import OF_BYTES, OF_STR, Method
from cunest.translate.tree import (
    FALSE,
    ITEM,
    MINUS_ONE,
    NO_VALUE,
    Compute,
    Const,
    Effect,
    Expr,
    Name,
    Part,
    Static,
    Take,
    static,
)


def methods_of(type: Type) -> dict[str, Method]:
    if isinstance(type, String):
        return OF_BYTES if type.binary else OF_STR
    if isinstance(type, Map):
        return _OF_DICT if type.value else _OF_FROZENSET if type.as_class is frozenset else _OF_SET
    if isinstance(type, Scalar):
        return {1: _OF_INT, 2: _OF_FLOAT, 3: _OF_COMPLEX}.get(kinds.rank(type), {})
    if kinds.is_array(type):
        return _OF_ARRAY
    if isinstance(type, Bag):
        return _OF_BAG
    if kinds.is_tuple(type):
        return _OF_TUPLE
    return (_OF_DEQUE if kinds.is_deque(type) else _OF_LIST) if isinstance(type, Vector) else {}


def reshape(
    body: Body, code: str, *args: Expr, effect: Effect = Effect.MOVES, **details: Any
) -> Expr:
    """A change to the items of the first argument."""
    return body.change(code, args, step=ITEM, effect=effect, **details)


# ---- Lists --------------------------------------------------------------------------------------


def extend(body: Body, items: Expr, more: Expr) -> Expr:
    if not containers.extended(body, items, more):
        items = body.held(items)
        loops.iterable(body, more).each(body, lambda item: containers.append(body, items, item))
    return NO_VALUE


def _insert(body: Body, items: Expr, index: Expr, value: Expr) -> Expr:
    args = items, integer(body, index), item_for(body, items, value)
    return reshape(body, "py::insert({0}, {1}, {2}, PY_HERE)", *args, takes=[Take(2, ITEM)])


def pop(body: Body, items: Expr, index: Expr = MINUS_ONE) -> Expr:
    code, item = "py::pop({0}, {1}, PY_HERE)", children(items.type)[0]
    taken = reshape(
        body, code, items, integer(body, index), effect=Effect.DESTROYS, type=item, yields=True
    )
    return loaded(Part(item, "{0}", [taken])) if not kinds.is_object(item) else taken


def _searching(code: str) -> Method:
    def search(body: Body, items: Expr, value: Expr) -> Expr:
        items = containers.as_sequence(body, items)
        item = children(items.type)[0]
        value = (
            cast(value, item)
            if kinds.rank(value.type) == kinds.rank(item) == 2 and item.size < 8
            else value
        )
        need_comparable(item, known(value).type)
        return Compute(INT, code, [items, value])

    return search


_index = _searching("py::index_of({0}, {1}, PY_HERE)")


def _remove(body: Body, items: Expr, value: Expr) -> Expr:
    pop(body, items, _index(body, items, value))
    return NO_VALUE


def _clear(body: Body, items: Expr) -> Expr:
    return reshape(body, "{0}.clear()", items, effect=Effect.DESTROYS)


def copy(body: Body, items: Expr) -> Expr:
    type = Vector(items.type.item) if isinstance(items.type, Bag) else items.type
    type = Vector(children(items.type)[0], True) if kinds.is_array(type) else type
    if getattr(items.type, "ndim", 1) > 1:
        raise Refusal("a kernel copies only arrays of one dimension; use a list of lists")
    return containers.copy_items(items, type, f"py::to<{spelled(type)}>({{0}})")


def key_function(body: Body, key: Expr) -> Expr | None:
    """What `key=` names: a function, or an object with `__call__`."""
    if isinstance(key, Static):
        return key
    if key.type == NONE:
        return None
    if kinds.alternatives(key.type)[1]:
        raise Refusal("this key may be None; test it, and leave key= out where it is")
    return body.held(key, "key_function")


def sort(body: Body, items: Expr, *, key: Expr = NO_VALUE, reverse: Expr = FALSE) -> Expr:
    items, backwards = body.held(items), body.held(objects.truth(body, reverse))
    keys = items
    if function := key_function(body, key):
        keys = containers.empty(body, Vector(UNKNOWN), "keys")
        loops.iterable(body, items).each(
            body, lambda item: containers.append(body, keys, body.call(function, item))
        )
    need_comparable(item := children(keys.type)[0], item, ordered=True)
    return reshape(body, "py::sort({0}, {1}, {2})", items, keys, backwards)


_OF_TUPLE = {"index": _index, "count": _searching("py::count_of({0}, {1})")}
_OF_BAG: dict[str, Method] = {
    **_OF_TUPLE,
    "append": containers.append,
    "extend": extend,
    "clear": _clear,
    "copy": copy,
}
_OF_LIST: dict[str, Method] = _OF_BAG | {
    "insert": _insert,
    "pop": pop,
    "remove": _remove,
    "reverse": lambda body, items: reshape(body, "py::reverse({0})", items),
    "sort": sort,
}
_OF_DEQUE: dict[str, Method] = {name: each for name, each in _OF_LIST.items() if name != "sort"} | {
    "pop": lambda body, items: pop(body, items),
    "popleft": lambda body, items: pop(body, items, Const(INT, 0)),
    "appendleft": lambda body, items, value: _insert(body, items, Const(INT, 0), value),
}
_OF_ARRAY: dict[str, Method] = {"copy": copy}


# ---- Dicts and sets -----------------------------------------------------------------------------


def _or_default(
    body: Body, entries: Expr, key: Expr, found: Callable[[Expr, Expr], Expr], default: Expr
) -> Expr:
    entries, key, result = body.held(entries), body.held(key), body.variable("value")
    default = default if isinstance(default, Const) else body.kept(default, "default")
    body.branch(
        containers.contains(entries, key),
        lambda: body.assign(result, found(entries, key)),
        lambda: body.assign(result, default),
    )
    return Name(result.type, result)


def _get(body: Body, entries: Expr, key: Expr, default: Expr = NO_VALUE) -> Expr:
    return _or_default(body, entries, key, lambda *at: loaded(containers.entry(*at)), default)


def pop_key(body: Body, entries: Expr, key: Expr, default: Expr | None = None) -> Expr:
    if default:
        return _or_default(body, entries, key, lambda *at: pop_key(body, *at), default)
    args, type = (entries, containers.given_key(entries, key)), children(entries.type)[1]
    code = "py::pop_key({0}, {1}, PY_HERE)"
    return reshape(body, code, *args, effect=Effect.DESTROYS, type=type, yields=True)


def _set_default(body: Body, entries: Expr, key: Expr, default: Expr = NO_VALUE) -> Expr:
    entries = body.held(entries)
    key, value = body.held(containers.new_key(body, entries, key)), item_for(body, entries, default)
    code = "py::set_default({0}, {1}, {2})"
    reshape(body, code, entries, key, value, effect=Effect.KEEPS, takes=[Take(2, ITEM)])
    return loaded(
        Part(children(entries.type)[1], "py::lookup({0}, {1}, PY_HERE)", [entries, key], ITEM)
    )


def update(body: Body, entries: Expr, *sources: Expr) -> Expr:
    entries, type = body.held(entries), entries.type
    assert isinstance(type, Map)

    def visit(item: Expr, is_noted: bool = False) -> None:
        if type.value is None:
            containers.add_key(body, entries, item)
        elif kinds.is_counter(type):
            key = body.held(item)
            count = operators.binary(
                body, operators.ADD, _get(body, entries, key, Const(INT, 0)), Const(INT, 1)
            )
            containers.set_entry(body, entries, key, count)
        elif len(pair := containers.fixed_items(body, item) or ()) == 2:
            containers.set_entry(body, entries, *pair, is_noted=is_noted)
        elif item.type != UNKNOWN:
            raise Refusal(f"expected pairs of a key and a value, got {shown(item.type)}")

    for source in sources:
        items = loops.iterable(body, source)
        if (
            type.value
            and isinstance(source.type, Map)
            and source.type.value
            and isinstance(items, loops.Entries)
        ):
            if kinds.is_counter(type):
                raise Refusal("a Counter in a kernel counts items; add a dict's values in a loop")
            items.part = "items"
            if kinds.is_mutable(source.type.value):
                # Noted once for all, since in the loop one value might seem to be stored twice.
                items.each(body, functools.partial(visit, is_noted=True))
                takes = [Take(1, ITEM, ITEM)]
                body.change("(void){1}", [entries, items.entries], step=ITEM, takes=takes)
                continue
        items.each(body, visit)
    return NO_VALUE


def _listing(part: str) -> Method:
    return lambda body, entries: static(loops.Entries(body.kept(entries, "entries"), part))


def _as_set(body: Body, values: Expr) -> Expr:
    if isinstance(values.type, Map) and not values.type.value:
        return values
    made = containers.empty(body, Map(UNKNOWN, None, set))
    update(body, made, values)
    return made


def _combining(op: type) -> Method:
    return lambda body, keys, other: operators.binary(
        body, operators.OPERATORS[op], keys, _as_set(body, other)
    )


def _ordering(code: str) -> Method:
    def test(body: Body, keys: Expr, other: Expr) -> Expr:
        need_comparable(keys.type, (other := _as_set(body, other)).type)
        return Compute(BOOL, code, [keys, other])

    return test


def _dropping(code: str) -> Method:
    def drop(body: Body, keys: Expr, key: Expr) -> Expr:
        return reshape(body, code, keys, containers.given_key(keys, key), effect=Effect.DESTROYS)

    return drop


_OF_DICT: dict[str, Method] = {
    "get": _get,
    "pop": pop_key,
    "setdefault": _set_default,
    "update": update,
    "clear": _clear,
    "copy": copy,
    **{part: _listing(part) for part in ("keys", "values", "items")},
}
_OF_FROZENSET: dict[str, Method] = {
    "copy": copy,
    "union": _combining(ast.BitOr),
    "intersection": (_common := _combining(ast.BitAnd)),
    "difference": _combining(ast.Sub),
    "symmetric_difference": _combining(ast.BitXor),
    "issubset": _ordering("py::at_most({0}, {1})"),
    "issuperset": _ordering("py::at_most({1}, {0})"),
    "isdisjoint": lambda body, keys, other: negated(
        objects.truth(body, _common(body, keys, other))
    ),
}
_OF_SET: dict[str, Method] = _OF_FROZENSET | {
    "add": containers.add_key,
    "discard": _dropping("py::discard({0}, {1})"),
    "remove": _dropping("py::remove({0}, {1}, PY_HERE)"),
    "pop": lambda body, keys: reshape(
        body, "py::pop_any({0}, PY_HERE)", keys, effect=Effect.DESTROYS, type=children(keys.type)[0]
    ),
    "update": update,
    "clear": _clear,
}


# ---- Numbers -------------------------------------------------------------------------------------


_OF_INT: dict[str, Method] = {
    "bit_length": lambda body, n: Compute(INT, "py::bit_length({0})", [n]),
    "bit_count": lambda body, n: Compute(INT, "py::bit_count({0})", [n]),
}
_OF_FLOAT: dict[str, Method] = {
    "is_integer": lambda body, x: Compute(BOOL, "(fmod(double({0}), 1.0) == 0)", [x])
}
_OF_COMPLEX: dict[str, Method] = {"conjugate": lambda body, z: Compute(z.type, "conj({0})", [z])}
