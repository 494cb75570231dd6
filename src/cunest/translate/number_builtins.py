"""Python's functions of numbers, and those of `math`, in the form of builtins.py."""

import ast
import functools
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from cunest.schema.model import Scalar, String, Type
from cunest.translate import containers, kinds, loops, objects
from cunest.translate.body import Body
from cunest.translate.constants import literal
from cunest.translate.conversions import cast, integer, numeric
from cunest.translate.kinds import BOOL, COMPLEX, FLOAT, INT, NONE, rank, shown, spelled
from cunest.translate.operators import OPERATORS, binary
from cunest.translate.source import Refusal
from cunest.translate.tree import NO_VALUE, Compute, Const, Expr, Name

Builtin = Callable[..., Expr]
ZERO = Const(kinds.Number(INT.dtype, small=True), 0)


def _real(body: Body, value: Expr) -> Expr:
    if not 0 <= rank((value := numeric(body, value)).type) <= 2:
        raise Refusal(f"expected a real number, got {shown(value.type)}")
    return value


def _double(body: Body, value: Expr) -> Expr:
    return cast(_real(body, value), FLOAT)


def _whole(body: Body, value: Expr, function: str = "") -> Expr:
    if rank((value := _real(body, value)).type) < 2:
        return value if value.type == kinds.number(np.dtype(np.uint64)) else cast(value, INT)
    return Compute(INT, f"py::whole({function}({{0}}), PY_HERE)", [cast(value, FLOAT)])


def _int(body: Body, value: Expr = ZERO, base: Expr | None = None) -> Expr:
    if not isinstance((value := numeric(body, value)).type, String):
        return _whole(body, value)
    radix = base.value if isinstance(base, Const) else None if base else 10
    if radix not in range(2, 37):
        raise Refusal("the base must be a constant from 2 to 36")
    return Compute(
        INT, f"py::parse_int<{containers.encoding(value)}>({{0}}, {radix}, PY_HERE)", [value]
    )


def _float(body: Body, value: Expr = ZERO) -> Expr:
    if not isinstance((value := numeric(body, value)).type, String):
        return _double(body, value)
    if isinstance(value, Const) and value.value.lstrip()[-3:] in ("inf", "nan"):
        with suppress(ValueError):  # the thread that reaches it raises that
            return literal(float(value.value)) or value
    return Compute(FLOAT, f"py::parse_float<{containers.encoding(value)}>({{0}}, PY_HERE)", [value])


def _narrow(dtype: np.dtype[Any]) -> Builtin:
    def make(body: Body, value: Expr = ZERO) -> Expr:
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


def taking(take: Callable[[Body, Expr], Expr], type: Type, code: str) -> Builtin:
    """A call of `code`, with each argument converted by `take`."""
    count = sum(f"{{{at}}}" in code for at in range(4))

    def compute(body: Body, *args: Expr) -> Expr:
        if len(args) != count:
            raise Refusal(f"in a kernel this takes {count} argument(s)")
        return Compute(type, code, [take(body, each) for each in args])

    return compute


_of_integers = functools.partial(taking, integer, INT)
_of_floats = functools.partial(taking, _double, FLOAT)


def _math(name: str, overflows: bool = False, is_binary: bool = False) -> Builtin:
    call = f"PY_MATH2({name}), {{0}}, {{1}}" if is_binary else f"PY_MATH({name}), {{0}}"
    return _of_floats(f"py::math({call}, {str(overflows).lower()}, PY_HERE)")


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
    body.assign(product, start or Const(ZERO.type, 1))
    loops.iterable(body, values).each(
        body,
        lambda item: body.assign(
            product, binary(body, OPERATORS[ast.Mult], Name(product.type, product), item)
        ),
    )
    return Name(product.type, product)


def _isclose(
    body: Body, a: Expr, b: Expr, *, rel_tol: Expr | None = None, abs_tol: Expr = ZERO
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

NUMBER_BUILTINS: dict[object, Builtin] = {
    int: _int,
    float: _float,
    complex: lambda body, real=ZERO, imag=ZERO: Compute(
        COMPLEX, f"{spelled(COMPLEX)}({{0}}, {{1}})", [_double(body, real), _double(body, imag)]
    ),
    abs: _abs,
    round: _round,
    pow: _pow,
    divmod: _divmod,
    **{np.dtype(code).type: _narrow(np.dtype(code)) for code in "bhilBHILfdFD"},
    **{getattr(math, name): _of_floats(f"{name}({{0}})") for name in _SAFE.split()},
    **{getattr(math, name): _math(name) for name in _MAY_FAIL.split()},
    **{getattr(math, name): _math(name, True) for name in _MAY_OVERFLOW.split()},
    math.log: _log,
    math.pow: _math("pow", True, is_binary=True),
    math.fmod: _math("fmod", is_binary=True),
    math.atan2: _of_floats("atan2({0}, {1})"),
    math.copysign: _of_floats("copysign({0}, {1})"),
    math.hypot: _folding(_of_floats("hypot({0}, {1})"), ZERO),
    math.radians: _of_floats(f"({{0}} * {math.pi / 180!r})"),
    math.degrees: _of_floats(f"({{0}} * {180 / math.pi!r})"),
    math.floor: lambda body, x: _whole(body, x, "floor"),
    math.ceil: lambda body, x: _whole(body, x, "ceil"),
    math.trunc: lambda body, x: _whole(body, x),
    math.isnan: taking(_double, BOOL, "py::is_nan({0})"),
    math.isinf: taking(_double, BOOL, "py::is_infinite({0})"),
    math.isfinite: taking(_double, BOOL, "py::is_finite({0})"),
    math.isclose: _isclose,
    math.gcd: _folding(_of_integers("py::gcd({0}, {1})"), ZERO),
    math.lcm: _folding(_of_integers("py::lcm({0}, {1})"), Const(INT, 1)),
    math.isqrt: _of_integers("py::integer_root({0}, PY_HERE)"),
    math.factorial: _of_integers("py::factorial({0}, PY_HERE)"),
    math.prod: _prod,
}
