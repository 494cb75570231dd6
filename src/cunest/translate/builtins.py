"""Python's functions that a kernel can call. Each takes the body and the call's arguments."""

import ast
import collections
import functools
import heapq
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from cunest import threads
from cunest.schema.model import Map, Scalar, String, Type, Vector
from cunest.schema.walk import children
from cunest.translate import conditions, containers, formats, kinds, loops, methods, objects
from cunest.translate.body import Body
from cunest.translate.comparisons import need_comparable, negated
from cunest.translate.constants import literal, number_type
from cunest.translate.conversions import base, cast, definite, integer, item_for, numeric
from cunest.translate.kinds import (
    BOOL,
    BYTES,
    COMPLEX,
    FLOAT,
    INT,
    NONE,
    STR,
    UNKNOWN,
    rank,
    shown,
    spelled,
)
from cunest.translate.operators import ADD, OPERATORS, binary, concatenated
from cunest.translate.source import Refusal
from cunest.translate.thread_calls import atomic, shared
from cunest.translate.tree import (
    FALSE,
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

Builtin = Callable[..., Expr]

_ZERO = Const(kinds.Number(INT.dtype, small=True), 0)


def _real(body: Body, value: Expr) -> Expr:
    if not 0 <= rank((value := numeric(body, value)).type) <= 2:
        raise Refusal(f"expected a real number, got {shown(value.type)}")
    return value


def _double(body: Body, value: Expr) -> Expr:
    return cast(_real(body, value), FLOAT)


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


def _enumerate(body: Body, iterable: Expr, start: Expr = _ZERO) -> Expr:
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


def _sum(body: Body, values: Expr, start: Expr = _ZERO) -> Expr:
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
    int: _ZERO.type,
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


# ---- Numbers and text ---------------------------------------------------------------------------


def _whole(body: Body, value: Expr, function: str = "") -> Expr:
    if rank((value := _real(body, value)).type) < 2:
        return value if value.type == kinds.number(np.dtype(np.uint64)) else cast(value, INT)
    return Compute(INT, f"py::whole({function}({{0}}), PY_HERE)", [cast(value, FLOAT)])


def _int(body: Body, value: Expr = _ZERO, base: Expr | None = None) -> Expr:
    if not isinstance((value := numeric(body, value)).type, String):
        return _whole(body, value)
    radix = base.value if isinstance(base, Const) else None if base else 10
    if radix not in range(2, 37):
        raise Refusal("the base must be a constant from 2 to 36")
    return Compute(
        INT, f"py::parse_int<{containers.encoding(value)}>({{0}}, {radix}, PY_HERE)", [value]
    )


def _float(body: Body, value: Expr = _ZERO) -> Expr:
    if not isinstance((value := numeric(body, value)).type, String):
        return _double(body, value)
    if isinstance(value, Const) and value.value.lstrip()[-3:] in ("inf", "nan"):
        with suppress(ValueError):  # the thread that reaches it raises that
            return literal(float(value.value)) or value
    return Compute(FLOAT, f"py::parse_float<{containers.encoding(value)}>({{0}}, PY_HERE)", [value])


def _narrow(dtype: np.dtype[Any]) -> Builtin:
    def make(body: Body, value: Expr = _ZERO) -> Expr:
        value = _whole(body, value) if dtype.kind in "iu" else numeric(body, value)
        if not 0 <= rank(value.type) <= rank(type := kinds.number(dtype, True)):
            raise Refusal(f"expected a number that {dtype} holds, got {shown(value.type)}")
        return Compute(type, f"py::to<{spelled(type)}>({{0}})", [value])

    return make


def _abs(body: Body, value: Expr) -> Expr:
    if own := objects.special(body, value, "__abs__"):
        return own
    given = (value := numeric(body, value)).type
    if isinstance(given, Scalar) and rank(given) == 3:
        return Compute(kinds.real_part(given), "abs({0})", [value])
    given = _real(body, value).type
    assert isinstance(given, Scalar)
    return Compute(type := kinds.promoted(given, given), "py::absolute({0})", [cast(value, type)])


def _round(body: Body, number: Expr, ndigits: Expr = NO_VALUE) -> Expr:
    if ndigits.type == NONE:
        return _whole(body, number, "rint")
    type = (number := _real(body, number)).type
    if rank(type) < 2 or not isinstance(type, Scalar) or not kinds.is_pythons(type):
        raise Refusal("with digits, a kernel rounds only a plain float; apply float()")
    return Compute(
        kinds.settled(type), "py::rounded({0}, {1}, PY_HERE)", [number, integer(body, ndigits)]
    )


def _pow(body: Body, base: Expr, exp: Expr, mod: Expr = NO_VALUE) -> Expr:
    if mod.type == NONE:
        return binary(body, OPERATORS[ast.Pow], base, exp)
    return _of_integers("py::modular_power({0}, {1}, {2}, PY_HERE)")(body, base, exp, mod)


def _divmod(body: Body, a: Expr, b: Expr) -> Expr:
    return containers.new_tuple(
        body, [binary(body, OPERATORS[op], a, b) for op in (ast.FloorDiv, ast.Mod)]
    )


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


def _taking(take: Callable[[Body, Expr], Expr], type: Type, code: str) -> Builtin:
    count = sum(f"{{{at}}}" in code for at in range(4))

    def compute(body: Body, *args: Expr) -> Expr:
        if len(args) != count:
            raise Refusal(f"in a kernel this takes {count} argument(s)")
        return Compute(type, code, [take(body, each) for each in args])

    return compute


_of_integers = functools.partial(_taking, integer, INT)
_of_floats = functools.partial(_taking, _double, FLOAT)


def _math(name: str, overflows: bool = False, arguments: str = "{0}") -> Builtin:
    return _of_floats(f"py::math(PY_MATH({name}), {arguments}, {str(overflows).lower()}, PY_HERE)")


def _log(body: Body, x: Expr, base: Expr | None = None) -> Expr:
    natural = _math("log")
    return (
        binary(body, OPERATORS[ast.Div], natural(body, x), natural(body, base))
        if base
        else natural(body, x)
    )


def _folding(one: Builtin, start: Expr) -> Builtin:
    return lambda body, *args: functools.reduce(functools.partial(one, body), args, start)


def _prod(body: Body, values: Expr, *, start: Expr | None = None) -> Expr:
    product = body.variable("product")
    body.assign(product, start or Const(_ZERO.type, 1))
    loops.iterable(body, values).each(
        body,
        lambda item: body.assign(
            product, binary(body, OPERATORS[ast.Mult], Name(product.type, product), item)
        ),
    )
    return Name(product.type, product)


def _isclose(
    body: Body, a: Expr, b: Expr, *, rel_tol: Expr | None = None, abs_tol: Expr = _ZERO
) -> Expr:
    code = "py::is_close({0}, {1}, {2}, {3})"
    return Compute(
        BOOL,
        code,
        [_double(body, x) for x in (a, b, rel_tol or Const(FLOAT, 1e-9), abs_tol)],
    )


_SAFE = "atan asinh tanh erf erfc fabs cbrt"
_MAY_FAIL = "sqrt sin cos tan asin acos acosh atanh log2 log10 log1p"
_MAY_OVERFLOW = "exp exp2 expm1 sinh cosh"

BUILTINS: dict[object, Builtin] = {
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
    int: _int,
    float: _float,
    complex: lambda body, real=_ZERO, imag=_ZERO: Compute(
        COMPLEX, f"{spelled(COMPLEX)}({{0}}, {{1}})", [_double(body, real), _double(body, imag)]
    ),
    str: lambda body, value=None: formats.as_text(body, value) if value else Const(STR, ""),
    bytes: _bytes,
    abs: _abs,
    round: _round,
    pow: _pow,
    divmod: _divmod,
    ord: _ord,
    chr: _taking(integer, STR, "py::from_code({0}, PY_HERE)"),
    bin: _in_base("b"),
    hex: _in_base("x"),
    print: formats.print_,
    np.zeros: _zeros,
    **{np.dtype(code).type: _narrow(np.dtype(code)) for code in "bhilBHILfdFD"},
    **{getattr(math, name): _of_floats(f"{name}({{0}})") for name in _SAFE.split()},
    **{getattr(math, name): _math(name) for name in _MAY_FAIL.split()},
    **{getattr(math, name): _math(name, True) for name in _MAY_OVERFLOW.split()},
    math.log: _log,
    math.pow: _math("pow", True, "{0}, {1}"),
    math.fmod: _math("fmod", False, "{0}, {1}"),
    math.atan2: _of_floats("atan2({0}, {1})"),
    math.copysign: _of_floats("copysign({0}, {1})"),
    math.hypot: _folding(_of_floats("hypot({0}, {1})"), _ZERO),
    math.radians: _of_floats(f"({{0}} * {math.pi / 180!r})"),
    math.degrees: _of_floats(f"({{0}} * {180 / math.pi!r})"),
    math.floor: lambda body, x: _whole(body, x, "floor"),
    math.ceil: lambda body, x: _whole(body, x, "ceil"),
    math.trunc: lambda body, x: _whole(body, x),
    math.isnan: _taking(_double, BOOL, "py::is_nan({0})"),
    math.isinf: _taking(_double, BOOL, "py::is_infinite({0})"),
    math.isfinite: _taking(_double, BOOL, "py::is_finite({0})"),
    math.isclose: _isclose,
    math.gcd: _folding(_of_integers("py::gcd({0}, {1})"), _ZERO),
    math.lcm: _folding(_of_integers("py::lcm({0}, {1})"), Const(INT, 1)),
    math.isqrt: _of_integers("py::integer_root({0}, PY_HERE)"),
    math.factorial: _of_integers("py::factorial({0}, PY_HERE)"),
    math.prod: _prod,
    threads.index: lambda body: Compute(INT, "py::index()", []),
    threads.sync_threads: lambda body: body.change("__syncthreads()", [], targets=0),
    threads.shared: shared,
    **{
        getattr(threads, f"atomic_{n}"): atomic(n) for n in ("add", "min", "max", "exchange", "cas")
    },
}
