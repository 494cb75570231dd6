"""A Python kernel as a module's source, with all that its launches need to know."""

import types
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cunest.errors import CompileError, SchemaError
from cunest.schema.model import Bag, Enum, Map, Pointer, Span, Struct, Type
from cunest.schema.render import named_types
from cunest.schema.walk import held_by, is_flat, reachable
from cunest.translate import aliases, kinds, signs, unicode
from cunest.translate.emit import Emitter, Names, class_line, quoted
from cunest.translate.program import Program
from cunest.translate.source import Refusal
from cunest.translate.tree import (
    Allocate,
    Change,
    Compute,
    Effect,
    Expr,
    Function,
    Variable,
    expressions_in,
    statements_in,
)

_MOST_INLINE = 10
"""A kernel with more operations that may allocate makes them calls: see python/errors.cuh."""


@dataclass(frozen=True)
class Translation:
    source: str
    tables: str
    """C++ that goes before the source, and that nobody needs to read."""
    outline: str
    """The source with no function's body, which is all that its debug information needs."""
    classes: tuple[Struct | Enum, ...]
    symbol: str
    parameters: tuple[str, ...]
    signature: str
    owner: int
    """The argument in whose nest new objects are to lie."""
    apart: tuple[tuple[int, int], ...]
    """Arguments of which neither may be part of the other."""
    recurses: bool

    def text(self) -> str:
        """What is compiled."""
        return f"#ifdef CUNEST_NEVER_RUN\n{self.outline}#else\n{self.tables}{self.source}#endif\n"


def translate(
    function: types.FunctionType, lines: list[str], names: Mapping[str, Any], bounds: bool
) -> Translation:
    try:
        return _translate(Program(function, lines, names), bounds)
    except Refusal as refusal:
        raise (refusal.as_error() if refusal.at else CompileError(str(refusal))) from None
    except SchemaError as error:
        raise CompileError(f"{function.__qualname__}: {error}") from None


def _translate(program: Program, bounds: bool) -> Translation:
    kernel, functions = program.kernel, _callees_first(program.kernel, set())
    storage, recursive = aliases.analyse(functions, program.shared), aliases.recursive_in(functions)
    signs.simplify_indices(functions, kernel)
    values = [e for f in functions for s in statements_in(f.body) for e in expressions_in(s)]
    used = [p.type for f in functions for p in f.parameters] + [each.type for each in values]
    used += [type for extern in program.externs.values() for type in extern.types()]
    classes = tuple(named_types(dict.fromkeys(used)).values())

    names = Names(each.name for each in classes)
    symbol, *_ = map(names.of, reversed(functions))
    *helpers, last = (Emitter(function, storage, names, recursive) for function in functions)
    summary = storage[kernel].summary
    written = {write.place.root for write in summary.writes}
    lines = ["#define PY_CHECKS_BOUNDS false"] * (not bounds)
    lines += ["#define PY_IS_LONG true"] * (sum(map(_may_allocate, values)) > _MOST_INLINE)
    lines += ["#include <cunest/python.cuh>", ""]
    lines += [class_line(each) for each in classes if isinstance(each, Struct)]
    for extern in program.externs.values():
        lines += [f"#line 1 {quoted(f'<extern {extern.name}>'.encode())}", extern.source]
    outline = [*lines]
    if recursive:
        lines += [f"{helper.head()};" for helper in helpers]
    for helper in helpers:
        lines += ["", *helper.function()]
    own = last.kernel(program.shared, written)
    source = "\n".join([*lines, "", *own, ""])
    outline += [next(line for line in own if line.startswith("__global__")), "}", ""]

    parameters = kernel.parameters
    made = {
        each.type.target
        for each in values
        if isinstance(each, Allocate) and isinstance(each.type, Pointer)
    }
    holders = [at for at, p in enumerate(parameters) if made & {*reachable(p.type)}]
    owner = next((at for at in holders if parameters[at] in written), holders[0] if holders else 0)
    apart = {
        (parameters.index(a.root), parameters.index(b.root))
        for a, b in summary.apart
        if isinstance(a.root, Variable)
        and isinstance(b.root, Variable)
        and _may_nest(a.root, b.root, parameters)
    }
    signature = ", ".join(f"{each.name}: {kinds.shown(each.type)}" for each in parameters)
    return Translation(
        source,
        unicode.tables_for(source),
        "\n".join(outline),
        classes,
        symbol,
        tuple(each.name for each in parameters),
        f"{kernel.name}({signature})",
        owner,
        tuple(sorted(apart)),
        bool(recursive),
    )


def _may_allocate(value: Expr) -> bool:
    if isinstance(value, Change):
        is_shared = any(isinstance(target.type, Map | Bag) for target in value.args[:1])
        return is_shared or value.effect is not Effect.KEEPS
    return isinstance(value, Compute) and bool(value.args) and not is_flat(value.type)


def _callees_first(function: Function, seen: set[Function]) -> list[Function]:
    seen.add(function)
    found = []
    for callee in aliases.callees_of(function):
        found += [] if callee in seen else _callees_first(callee, seen)
    return [*found, function]


def _may_nest(a: Variable, b: Variable, parameters: list[Variable]) -> bool:
    def holds(whole: Type, part: Type) -> bool:
        wanted = part.item if isinstance(part, Span) else part
        return kinds.spelled(wanted) in map(kinds.spelled, held_by(whole))

    return a in parameters and b in parameters and (holds(a.type, b.type) or holds(b.type, a.type))
