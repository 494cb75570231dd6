"""Python's functions that a kernel can call. Each takes the body and the call's arguments."""

import ast
import collections
import functools
import heapq
import sys
from typing import Any

import numpy as np

from cunest import threads
from cunest.schema.model import Map, Scalar, String, Type, Vector
from cunest.schema.walk import children
from cunest.translate import conditions, containers, formats, kinds, loops, methods, objects
from cunest.translate.body import Body
from cunest.translate.comparisons import need_comparable, negated
from cunest.translate.constants import literal, number_type
from cunest.translate.conversions import base, definite, integer, item_for, numeric
from cunest.translate.kinds import BOOL, BYTES, FLOAT, INT, STR, UNKNOWN, rank, shown, spelled
from cunest.translate.number_builtins import NUMBER_BUILTINS, ZERO, Builtin, taking
from cunest.translate.operators import ADD, binary, concatenated
from cunest.translate.source import Refusal
from cunest.translate.thread_calls import atomic, shared
from cunest.translate.tree import (
    FALSE,
    INDEX,
    ITEM,
    NO_VALUE,
    TRUE,
    Compute,
    Const,
    Effect,
    Expr,
    Name,
    Static,
    Take,
    static,
)

# ---- Loops --------------------------------------------------------------------------------------


def _len(body: Body, value: Expr) -> Expr:
    if isinstance(value, Static):
        source = loops.iterable(body, value)
        if isinstance(source, loops.Range):
            return source.length()
        value = source.entries if isinstance(source, loops.Entries) else value
    if own := objects.special(body, value, "__len__"):
        return own
    length = containers.length(value := definite(body, value))
    return body.instead(value, length)


def _enumerate(body: Body, iterable: Expr, start: Expr = ZERO) -> Expr:
    return static(
        loops.Zipped(
            [loops.Counting(body.kept(integer(body, start))), loops.iterable(body, iterable)]
        )
    )


def _zip(body: Body, *sources: Expr, strict: Expr = FALSE) -> Expr:
    if not isinstance(strict, Const):
        raise Refusal("strict must be True or False")
    return static(
        loops.Zipped([loops.iterable(body, each) for each in sources], bool(strict.value))
    )


class _Mapped(loops.Iterable):
    def __init__(self, function: Expr, source: loops.Iterable) -> None:
        self._function, self._source = function, source

    def each(self, body: Body, visit: loops.Visit, done: Expr | None = None) -> None:
        self._source.each(body, lambda item: visit(body.call(self._function, item)), done)


def _sum(body: Body, values: Expr, start: Expr = ZERO) -> Expr:
    total, lost = body.variable("total"), body.variable("lost")
    body.assign(total, start)
    type = total.type
    is_float = isinstance(type, Scalar) and rank(type) == 2 and kinds.is_pythons(type)
    if is_exact := is_float and sys.version_info >= (3, 12):
        body.assign(lost, Const(FLOAT, 0.0))

    def add(item: Expr) -> None:
        if item.type == UNKNOWN:
            return
        so_far = Name(total.type, total)
        if is_exact and rank(item.type) == 2:
            item = body.held(item)
            body.assign(
                lost,
                Compute(
                    FLOAT, "({0} + py::lost_in_sum({1}, {2}))", [Name(FLOAT, lost), so_far, item]
                ),
            )
        body.assign(
            total, objects.special(body, so_far, "__add__", item) or binary(body, ADD, so_far, item)
        )

    loops.iterable(body, values).each(body, add)
    result = Name(total.type, total)
    if is_exact:
        return Compute(
            total.type,
            "({1} != 0 && py::is_finite({1}) ? {0} + {1} : {0})",
            [result, Name(FLOAT, lost)],
        )
    return result


def _any_is(answer: bool) -> Builtin:
    def test(body: Body, values: Expr) -> Expr:
        variable = body.variable("found")
        found = body.assign(variable, FALSE)

        def visit(item: Expr) -> None:
            truth = FALSE if item.type == UNKNOWN else objects.truth(body, item)
            body.assign(variable, truth if answer else negated(truth))

        loops.iterable(body, values).each(body, visit, found)
        return found if answer else negated(found)

    return test


def _extreme(op: ast.cmpop) -> Builtin:
    def extreme(
        body: Body, *given: Expr, key: Expr = NO_VALUE, default: Expr | None = None
    ) -> Expr:
        best, best_key, seen = (body.variable(name) for name in ("best", "best_key", "seen"))
        has_key = (function := methods.key_function(body, key)) is not None
        type = containers.joined_type(given) if len(given) > 1 else UNKNOWN
        if not has_key and 0 <= rank(type) <= 2 and len({spelled(e.type) for e in given}) == 1:
            code = f"py::{'least' if isinstance(op, ast.Lt) else 'greatest'}({{0}}, {{1}})"
            return functools.reduce(lambda a, b: Compute(kinds.settled(type), code, [a, b]), given)

        def offer(item: Expr, is_first: Expr) -> None:
            item = body.held(item)
            item_key = body.held(body.call(function, item), "key") if function else item

            def take() -> None:
                # With no key, None would have failed the comparison.
                is_present = not has_key and kinds.is_optional(item.type)
                body.assign(best, definite(body, item) if is_present else item)
                if has_key:
                    body.assign(best_key, item_key)

            def try_it() -> None:
                so_far = best_key if has_key else best
                body.branch(
                    conditions.comparison(body, op, item_key, Name(so_far.type, so_far)), take
                )

            if isinstance(is_first, Const):
                return take() if is_first.value else try_it()
            return body.branch(is_first, take, try_it)

        if len(given) != 1:
            for at, item in enumerate([body.held(each) for each in given]):
                offer(item, Const(BOOL, at == 0))
            return Name(best.type, best)
        source, is_seen = loops.iterable(body, given[0]), body.assign(seen, FALSE)
        default = default and body.held(default)
        for variable in (best, best_key)[: 1 + has_key]:
            body.unset(variable)

        def visit(item: Expr) -> None:
            offer(item, negated(is_seen))
            body.assign(seen, TRUE)

        source.each(body, visit)
        if default is None:
            message = "the argument of min() or max() is empty"
            body.branch(negated(is_seen), lambda: body.fail("ValueError", message))
            return Name(best.type, best)
        result = body.variable("extreme")
        body.branch(
            is_seen,
            lambda: body.assign(result, Name(best.type, best)),
            lambda: body.assign(result, default),
        )
        return Name(result.type, result)

    return extreme


def _sorted(body: Body, values: Expr, **options: Expr) -> Expr:
    made = loops.list_of(body, values)
    methods.sort(body, made, **options)
    return made


# ---- Containers ---------------------------------------------------------------------------------


def _listing(as_class: type | None) -> Builtin:
    def make(body: Body, values: Expr | None = None) -> Expr:
        if values is None:
            return containers.empty(body, Vector(UNKNOWN, as_class=as_class))
        items = (
            as_class is tuple
            and not isinstance(values, Static)
            and containers.fixed_items(body, values)
        )
        return containers.new_tuple(body, items) if items else loops.list_of(body, values, as_class)

    return make


def _keyed(cls: type, value: Type | None) -> Builtin:
    def make(body: Body, *sources: Expr) -> Expr:
        made = containers.empty(body, Map(UNKNOWN, value, cls))
        methods.update(body, made, *sources)
        return made

    return make


def _from_keys(body: Body, keys: Expr, value: Expr = NO_VALUE) -> Expr:
    made, value = containers.empty(body, Map(UNKNOWN, UNKNOWN)), body.kept(value)
    loops.iterable(body, keys).each(body, lambda key: containers.set_entry(body, made, key, value))
    return made


_FACTORIES: dict[Any, Type] = {
    int: ZERO.type,
    float: FLOAT,
    bool: BOOL,
    str: STR,
    list: Vector(UNKNOWN),
    set: Map(UNKNOWN, None, set),
    dict: Map(UNKNOWN, UNKNOWN),
}


def _defaultdict(body: Body, factory: Expr) -> Expr:
    if not isinstance(factory, Static) or factory.value not in _FACTORIES:
        raise Refusal(
            "a defaultdict in a kernel takes int, float, bool, str, list, set or dict; use "
            "setdefault"
        )
    return containers.empty(body, Map(UNKNOWN, _FACTORIES[factory.value], collections.defaultdict))


def _zeros(body: Body, shape: Expr, dtype: Expr | None = None) -> Expr:
    item = number_type(dtype) if dtype else FLOAT
    if kinds.is_tuple(shape.type):
        raise Refusal("a kernel makes only arrays of one dimension; use a list of lists")
    return Compute(
        Vector(item, True), f"py::zeros<{spelled(item)}>({{0}}, PY_HERE)", [integer(body, shape)]
    )


def _heap(code: str) -> Builtin:
    def change(body: Body, heap: Expr, *values: Expr) -> Expr:
        containers.need_list(heap := base(body, definite(body, heap)), "heapq")
        if len(values) != code.count("{1}"):
            raise Refusal("heappush takes a list and an item, and the others a list")
        args = [item_for(body, heap, value) for value in values]
        need_comparable(item := children(heap.type)[0], item, ordered=True)
        if "pop" in code:
            return methods.reshape(body, code, heap, effect=Effect.DESTROYS, type=item, yields=True)
        return methods.reshape(body, code, heap, *args, takes=[Take(1, ITEM)] * len(args))

    return change


# ---- Text ---------------------------------------------------------------------------------------


def _ord(body: Body, value: Expr) -> Expr:
    if not isinstance((value := definite(body, value)).type, String):
        raise Refusal(f"ord takes a character, and this is {shown(value.type)}")
    if isinstance(value, Const) and len(value.value) == 1:
        return literal(ord(value.value)) or value
    return Compute(INT, f"py::ordinal<{containers.encoding(value)}>({{0}}, PY_HERE)", [value])


def _bytes(body: Body, values: Expr | None = None) -> Expr:
    if values and rank(values.type) == 1:
        return Compute(BYTES, "py::zero_bytes({0}, PY_HERE)", [integer(body, values)])
    made = containers.empty(body, BYTES)

    def add(item: Expr) -> None:
        assert isinstance(made, Name)
        byte = containers.one_byte(body, item)
        body.assign(made.variable, concatenated([made, byte], BYTES))

    if values:
        loops.iterable(body, values).each(body, add)
    return made


def _in_base(prefix: str) -> Builtin:
    def show(body: Body, value: Expr) -> Expr:
        number = numeric(body, value)
        if isinstance(number.type, Scalar) and number.type.dtype.kind == "u":
            return concatenated(
                [Const(STR, f"0{prefix}"), formats.formatted(body, number, prefix)], STR
            )
        number = integer(body, number)
        sign = Compute(STR, 'py::Text({0} < 0 ? "-" : "")', [number])
        digits = formats.formatted(
            body,
            Compute(kinds.number(np.dtype(np.uint64)), "py::u64(py::absolute({0}))", [number]),
            prefix,
        )
        return concatenated([sign, Const(STR, f"0{prefix}"), digits], STR)

    return show


BUILTINS: dict[object, Builtin] = {
    **NUMBER_BUILTINS,
    len: _len,
    range: lambda body, *args: static(loops.range_of(body, *args)),
    enumerate: _enumerate,
    zip: _zip,
    map: lambda body, function, values: static(_Mapped(function, loops.iterable(body, values))),
    reversed: lambda body, values: static(loops.Reversed(loops.iterable(body, values))),
    sum: _sum,
    any: _any_is(True),
    all: _any_is(False),
    min: _extreme(ast.Lt()),
    max: _extreme(ast.Gt()),
    sorted: _sorted,
    list: _listing(None),
    tuple: _listing(tuple),
    collections.deque: _listing(collections.deque),
    set: _keyed(set, None),
    frozenset: _keyed(frozenset, None),
    dict: _keyed(dict, UNKNOWN),
    dict.fromkeys: _from_keys,
    collections.Counter: _keyed(collections.Counter, INT),
    collections.defaultdict: _defaultdict,
    heapq.heappush: _heap("py::heap_push({0}, {1})"),
    heapq.heappop: _heap("py::heap_pop({0}, PY_HERE)"),
    heapq.heapify: _heap("py::heapify({0})"),
    bool: lambda body, value=FALSE: objects.truth(body, value),
    str: lambda body, value=None: formats.as_text(body, value) if value else Const(STR, ""),
    bytes: _bytes,
    ord: _ord,
    chr: taking(integer, STR, "py::from_code({0}, PY_HERE)"),
    bin: _in_base("b"),
    hex: _in_base("x"),
    print: formats.print_,
    np.zeros: _zeros,
    threads.index: lambda body: Compute(INT, INDEX, []),
    threads.sync_threads: lambda body: body.change("__syncthreads()", [], targets=0),
    threads.shared: shared,
    **{
        getattr(threads, f"atomic_{n}"): atomic(n) for n in ("add", "min", "max", "exchange", "cas")
    },
}
