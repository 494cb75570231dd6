"""Python's arithmetic operators."""

import ast
import enum
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cunest.schema.model import (
    Bag,
    Enum,
    FixedArray,
    Map,
    Scalar,
    String,
    Tuple,
    Type,
    Union,
    Vector,
)
from cunest.translate import containers, kinds
from cunest.translate.body import Body
from cunest.translate.constants import literal
from cunest.translate.conversions import cast, convert, definite, integer, numeric
from cunest.translate.kinds import BOOL, FLOAT, INT, is_pythons, rank, shown, spelled
from cunest.translate.source import Refusal
from cunest.translate.tree import ITEM, Compute, Const, Expr, Take, placeholders


class Operator(NamedTuple):
    symbol: str
    method: str
    fold: Callable[[Any, Any], Any]
    of_integers: str
    of_floats: str | None = None


OPERATORS: dict[type, Operator] = {
    ast.Add: Operator("+", "add", operator.add, "py::plus({0}, {1})", "({0} + {1})"),
    ast.Sub: Operator("-", "sub", operator.sub, "py::minus({0}, {1})", "({0} - {1})"),
    ast.Mult: Operator("*", "mul", operator.mul, "py::times({0}, {1})", "({0} * {1})"),
    ast.Div: Operator("/", "truediv", operator.truediv, "", "({0} / {1})"),
    ast.FloorDiv: Operator(
        "//", "floordiv", operator.floordiv, *["py::floor_divide({0}, {1})"] * 2
    ),
    ast.Mod: Operator("%", "mod", operator.mod, *["py::modulo({0}, {1})"] * 2),
    ast.Pow: Operator("**", "pow", operator.pow, "py::power({0}, {1}, PY_HERE)", "pow({0}, {1})"),
    ast.LShift: Operator("<<", "lshift", operator.lshift, "py::shift_left({0}, {1}, PY_HERE)"),
    ast.RShift: Operator(">>", "rshift", operator.rshift, "py::shift_right({0}, {1}, PY_HERE)"),
    ast.BitAnd: Operator("&", "and", operator.and_, "({0} & {1})"),
    ast.BitOr: Operator("|", "or", operator.or_, "({0} | {1})"),
    ast.BitXor: Operator("^", "xor", operator.xor, "({0} ^ {1})"),
    ast.MatMult: Operator("@", "matmul", operator.matmul, ""),
}
ADD = OPERATORS[ast.Add]

# Whether a set keeps the keys that are only in the first, in both, and only in the second.
_KEPT = {
    "|": "true, true, true",
    "&": "false, true, false",
    "-": "true, false, false",
    "^": "true, false, true",
}


def binary(body: Body, op: Operator, a: Expr, b: Expr) -> Expr:
    is_bitwise = a.type == b.type and op.symbol in "&|^"
    if is_bitwise and isinstance(a.type, Enum) and issubclass(a.type.cls, int | enum.Flag):
        name = spelled(a.type)
        return Compute(a.type, f"{name}(py::Int({{0}}) {op.symbol} py::Int({{1}}))", [a, b])
    a, b = numeric(body, a), numeric(body, b)
    if (
        isinstance(a.type, Scalar)
        and isinstance(b.type, Scalar)
        and min(rank(a.type), rank(b.type)) >= 0
    ):
        return _folded(op, a, b) or _arithmetic(op, a, b, a.type, b.type)
    if op.symbol == "*" and rank(a.type) >= 0:
        a, b = b, a
    if found := _of_containers(body, op.symbol, a, b):
        return found
    advice = ""
    if kinds.is_array(a.type) or kinds.is_array(b.type):
        advice = "; work on an array's items one by one"
    elif isinstance(a.type, String):
        advice = "; use an f-string"
    raise Refusal(f"a kernel has no {shown(a.type)} {op.symbol} {shown(b.type)}{advice}")


def _folded(op: Operator, a: Expr, b: Expr) -> Expr | None:
    if not (isinstance(a, Const) and isinstance(b, Const)):
        return None
    if not all(
        isinstance(t, Scalar) and (is_pythons(t) or t.dtype == np.uint64) for t in (a.type, b.type)
    ):
        return None
    if op.symbol in ("**", "<<") and abs(b.value) > 1100:
        return None
    try:
        value = op.fold(a.value, b.value)
    except (ArithmeticError, TypeError, ValueError):
        return None
    # `2**64 - 1` passes through a constant that nothing else may use.
    return Const(_TOO_WIDE, value) if isinstance(value, int) and value >= 2**64 else literal(value)


_TOO_WIDE = Scalar(np.dtype(np.uint64))


def _arithmetic(op: Operator, a: Expr, b: Expr, first: Scalar, second: Scalar) -> Expr:
    symbol, type = op.symbol, kinds.promoted(first, second)
    is_bitwise = symbol in "&|^"
    if is_bitwise and first == second == BOOL:
        return Compute(BOOL, f"bool{op.of_integers}", [a, b])
    if symbol == "/" and all(rank(each) == 1 and is_pythons(each) for each in (first, second)):
        return Compute(FLOAT, "py::quotient({0}, py::divisor({1}, PY_HERE))", [a, b])
    is_inverse = symbol == "**" and isinstance(b, Const) and rank(second) == 1 and b.value < 0
    if symbol == "/" or is_inverse:
        type = kinds.number(type.dtype if rank(type) > 1 else FLOAT.dtype, not is_pythons(type))
    code = op.of_integers if rank(type) < 2 else op.of_floats
    if not code or (rank(type) == 3 and symbol not in ("+", "-", "*", "/")):
        raise Refusal(f"a kernel has no {shown(first)} {symbol} {shown(second)}")
    if kinds.is_mixed(first) and kinds.is_mixed(second) and is_bitwise:
        type = kinds.number(type.dtype, not is_pythons(type), True)
    a, b = (_operand(each, type, symbol == "&") for each in (a, b))
    is_checked = symbol in ("/", "//", "%") and (rank(type) < 2 or is_pythons(type))
    if is_checked and not (isinstance(b, Const) and b.value):
        b = Compute(type, "py::divisor({0}, PY_HERE)", [b])
    if symbol == "**" and rank(type) == 2:
        if is_pythons(type):
            code = "py::float_power({0}, {1}, PY_HERE)"
        elif isinstance(b, Const) and b.value == 2:
            code = "({0} * {0})"
    return Compute(
        type, f"py::to<{spelled(type)}>{code}" if is_bitwise and type.size < 4 else code, [a, b]
    )


def _operand(value: Expr, type: Scalar, is_mask: bool) -> Expr:
    given = value.type
    if isinstance(value, Const) and rank(type) == 1:
        limits = np.iinfo(type.dtype)
        if not limits.min <= value.value <= limits.max:
            advice = (
                "an integer in a kernel has 64 bits" if type.size == 8 else "apply int() to that"
            )
            raise Refusal(f"{value.value} does not fit the {type.dtype} beside it; {advice}")
    elif rank(type) == rank(given) == 1 and isinstance(given, Scalar) and is_pythons(given):
        wraps = is_mask and type.size == 8
        if type.dtype != INT.dtype and not wraps and not kinds.is_small(given):
            return Compute(type, f"py::narrowed<{spelled(type)}>({{0}}, PY_HERE)", [value])
    return cast(value, type)


def concatenated(parts: list[Expr], type: Type) -> Expr:
    """Of texts."""
    flat = [arg for part in parts for arg in (part.parts() if is_concatenation(part) else [part])]
    return Compute(type, f"py::text_of({placeholders(len(flat))})", flat)


def is_concatenation(value: Expr) -> bool:
    return isinstance(value, Compute) and value.code.startswith("py::text_of(")


def _of_containers(body: Body, symbol: str, a: Expr, b: Expr) -> Expr | None:
    first, second = a.type, b.type
    if isinstance(first, String):
        if symbol == "*":
            return Compute(first, "py::repeated_text({0}, {1})", [a, integer(body, b)])
        return concatenated([a, b], first) if symbol == "+" and first == second else None
    if isinstance(first, Map) and isinstance(second, Map) and symbol in _KEPT:
        if first.value or second.value:
            raise Refusal("a kernel has no operators for dicts; use copy() and update()")
        result = Map(kinds.join(first.key, second.key), None, first.as_class)
        if isinstance(result.key, Union):
            return None
        return Compute(
            result, f"py::combined<{spelled(result)}, {_KEPT[symbol]}>({{0}}, {{1}})", [a, b]
        )
    if not isinstance(first, Vector | Bag | FixedArray | Tuple) or kinds.is_array(first):
        return None
    as_class = tuple if kinds.is_tuple(first) else getattr(first, "as_class", None)
    if symbol == "*":
        if (
            kinds.items_of(first)
            and isinstance(b, Const)
            and rank(second) == 1
            and 0 < b.value <= 64
        ):
            return containers.new_tuple(
                body, (containers.fixed_items(body, body.held(a)) or []) * b.value
            )
        a = containers.as_sequence(body, a)
        repeats = Vector(containers.item_type(a.type), as_class=as_class)
        # Each item is there many times over, so it is taken twice.
        code = f"py::repeated<{spelled(repeats)}>({{0}}, {{1}})"
        return Compute(repeats, code, [a, integer(body, b)], [Take(0, ITEM, ITEM)] * 2)
    is_alike = isinstance(second, Vector | Bag | FixedArray | Tuple) and not kinds.is_array(second)
    if symbol != "+" or not is_alike or kinds.is_tuple(first) != kinds.is_tuple(second):
        return None
    if kinds.items_of(first) and kinds.items_of(second):
        halves = [containers.fixed_items(body, each) or [] for each in (a, b)]
        return containers.new_tuple(body, halves[0] + halves[1])
    a, b = (containers.as_sequence(body, each) for each in (a, b))
    whole = Vector(kinds.join(*map(containers.item_type, (a.type, b.type))), as_class=as_class)
    a, b = (e if kinds.converts(e.type, whole) else convert(body, e, whole) for e in (a, b))
    takes = [Take(0, ITEM, ITEM), Take(1, ITEM, ITEM)]
    return Compute(whole, f"py::joined<{spelled(whole)}>({{0}}, {{1}})", [a, b], takes)


def unary(body: Body, op: ast.unaryop, value: Expr) -> Expr:
    flag = (value := definite(body, value)).type
    if isinstance(op, ast.Invert) and isinstance(flag, Enum) and issubclass(flag.cls, enum.Flag):
        # Python inverts only the bits that the class has.
        bits = (~flag.cls(0)).value % 2**64
        code = f"{spelled(flag)}({bits}ull & ~py::Int({{0}}))"
        return Compute(flag, code, [value])
    given = (value := numeric(body, value)).type
    if (
        not isinstance(given, Scalar)
        or rank(given) < 0
        or (isinstance(op, ast.Invert) and rank(given) > 1)
    ):
        raise Refusal(f"a kernel has no such operator for {shown(given)}")
    type = kinds.promoted(given, given)
    if isinstance(value, Const) and (is_pythons(given) or value.value == 2**63):
        if isinstance(op, ast.Invert):
            return literal(~int(value.value)) or value
        return literal(-value.value if isinstance(op, ast.USub) else +value.value) or value
    if isinstance(op, ast.UAdd):
        return cast(value, type)
    code = "py::negative({0})" if isinstance(op, ast.USub) else f"py::to<{spelled(type)}>(~{{0}})"
    return Compute(type, code, [cast(value, type)])
