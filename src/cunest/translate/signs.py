"""Finds the indices that cannot be negative, which then need no step for counting from the end.

A sum or a product that has wrapped may be taken for one. In Python it is far out of range, and so
is what `//` leaves of it here.
"""

from collections import defaultdict
from collections.abc import Sequence

from cunest.translate.kinds import INT, rank
from cunest.translate.tree import (
    AT,
    INDEX,
    Assign,
    Call,
    Change,
    Compute,
    Const,
    Expr,
    Function,
    Name,
    Part,
    Return,
    Variable,
    expressions_in,
    statements_in,
)

_AT_UNSIGNED = "py::at_unsigned({0}, {1}, PY_HERE)"

_COUNTS = (INDEX, "py::length({0})")
_COORDINATES = ("py::Int(threadIdx.", "py::Int(block", "py::Int(gridDim.", "py::Int({0}.shape(")
_OF_ALL_ARGUMENTS = (
    "py::plus({0}, {1})",
    "py::times({0}, {1})",
    "py::divisor({0}, PY_HERE)",
    "({0} + 1)",
)
_LARGEST_DIVISOR = 1 << 16


def simplify_indices(functions: Sequence[Function], kernel: Function) -> None:
    sources: defaultdict[Variable | Function, list[Expr]] = defaultdict(list)
    unknown: set[Variable | Function] = {*kernel.parameters}
    items = []
    for function in functions:
        for statement in statements_in(function.body):
            if isinstance(statement, Assign):
                sources[statement.variable].append(statement.value)
            elif isinstance(statement, Return):
                sources[function].append(statement.value)
            for each in expressions_in(statement):
                if isinstance(each, Call):
                    for parameter, given in zip(each.function.parameters, each.args, strict=True):
                        sources[parameter].append(given)
                elif isinstance(each, Change):
                    unknown |= {
                        a.variable for a in each.args[: each.targets] if isinstance(a, Name)
                    }
                elif isinstance(each, Part) and each.code == AT:
                    items.append(each)
    known = sources.keys() - unknown
    while doubtful := {k for k in known if not all(_is_unsigned(e, known) for e in sources[k])}:
        known -= doubtful
    for item in items:
        if _is_unsigned(item.args[1], known):
            item.code = _AT_UNSIGNED


def _is_unsigned(value: Expr, known: set[Variable | Function]) -> bool:
    if isinstance(value, Const):
        return rank(value.type) == 1 and bool(value.value >= 0)
    if value.type != INT:
        return False
    match value:
        case Name(_, variable):
            return variable in known
        case Call(_, function):
            return function in known
        case Compute(_, "py::modulo({0}, {1})", [_, divisor]):
            return _is_unsigned(divisor, known)
        case Compute(_, "py::floor_divide({0}, {1})", [dividend, Const(_, divisor)]):
            return 0 < divisor <= _LARGEST_DIVISOR and _is_unsigned(dividend, known)
        case Compute(_, code, args) if code in _OF_ALL_ARGUMENTS:
            return all(_is_unsigned(each, known) for each in args)
        case Compute(_, code):
            return code in _COUNTS or code.startswith(_COORDINATES)
    return False
