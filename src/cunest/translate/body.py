"""What is known while one function is read: its variables, their types, and the statements so far.

A function is read again and again, until no type widens. Assignments to a name share a variable
only if one use can see them all, so a name may have several types in turn.
"""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from cunest.schema.model import Type
from cunest.translate import conversions, kinds
from cunest.translate.source import At, Refusal
from cunest.translate.tree import (
    Assign,
    Call,
    Change,
    Const,
    Do,
    Expr,
    Function,
    If,
    Name,
    Raise,
    Static,
    Stmt,
    Unset,
    Variable,
    may_fail,
    statements_in,
)

if TYPE_CHECKING:
    from cunest.translate.program import Program

T = TypeVar("T")


def nothing() -> None:
    """A branch with no statements."""


@dataclass(frozen=True)
class Bound:
    """A name's value that exists only during translation."""

    value: object


@dataclass
class Flow:
    """What reaches one point of the function. None among a name's values says that it has none."""

    names: dict[str, frozenset[Variable | Bound | None]] = field(default_factory=dict)
    among: dict[str, frozenset[int]] = field(default_factory=dict)

    def copy(self) -> Flow:
        return Flow(dict(self.names), dict(self.among))


_UNSET = frozenset([None])
_NOT_NONE = -2
"""In `among`, every member of whatever union the variable turns out to have."""


def merged(*flows: Flow | None) -> Flow | None:
    """None stands for a point that is never reached."""
    if not (reached := [flow for flow in flows if flow]):
        return None
    result = reached[0].copy()
    for flow in reached[1:]:
        for name in result.names.keys() | flow.names.keys():
            result.names[name] = result.names.get(name, _UNSET) | flow.names.get(name, _UNSET)
        result.among = {n: m | flow.among[n] for n, m in result.among.items() if n in flow.among}
    return result


@dataclass
class Exits:
    """Of the loop that is being read."""

    breaks: list[Flow | None] = field(default_factory=list)
    continues: list[Flow | None] = field(default_factory=list)
    finished: Variable | None = None
    """For its `else`."""


@dataclass(eq=False)
class _Hidden:
    """What names stood for outside a comprehension or a lambda."""

    node: ast.AST
    names: dict[str, frozenset[Variable | Bound | None]]
    locals: set[str]


class Body:
    def __init__(self, program: Program, function: Function, scope: Mapping[str, Any]) -> None:
        self.program, self.function = program, function
        self.scope = scope
        """The names that are not local."""
        self.locals: set[str] = set()
        self.home = function.at.node
        """The outermost definition, whose variables its inner functions can read."""
        self.loop_ends: dict[ast.AST, Flow | None] = {}
        self._variables: dict[object, Variable] = {}
        self._merged: dict[Variable, Variable] = {}
        self.begin()

    def begin(self) -> None:
        self.out: list[Stmt] = []
        self.top = self.out
        self.prologue: list[Stmt] = []
        self.constants: dict[int, Expr] = {}
        self.flow: Flow | None = Flow()
        self.exits: list[Exits] = []
        self.node: ast.AST = self.function.at.node
        self.changed = False
        self.refusal: Refusal | None = None
        self._hidden: list[_Hidden] = []
        self._made: dict[object, int] = {}

    @property
    def at(self) -> At:
        return At(self.function.at.file, self.function.at.lines, self.node)

    @property
    def here(self) -> Flow:
        assert self.flow
        return self.flow

    @contextmanager
    def reading(self, node: ast.AST) -> Iterator[None]:
        outer, self.node = self.node, node
        try:
            yield
        except Refusal as refusal:
            refusal.at = refusal.at or self.at
            raise
        finally:
            self.node = outer

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """What is refused now may be accepted once later lines have told the types."""
        try:
            yield
        except Refusal as refusal:
            refusal.at = refusal.at or self.at
            self.refusal = self.refusal or refusal

    @contextmanager
    def block(self) -> Iterator[list[Stmt]]:
        outer, self.out = self.out, []
        try:
            yield self.out
        finally:
            self.out = outer

    def read(self, node: ast.expr) -> Expr:
        raise NotImplementedError

    def call(self, callee: Expr, /, *args: Expr, **keywords: Expr) -> Expr:
        raise NotImplementedError

    def assign_to(self, target: ast.expr, value: Expr) -> None:
        raise NotImplementedError

    def do(self, value: Expr) -> None:
        self.out.append(Do(self.at, value))

    def fail(self, kind: str, message: str) -> None:
        """Raise Python's exception of that name."""
        self.out.append(Raise(self.at, Const(kinds.STR, message), kind))

    def branch(
        self, test: Expr, then: Callable[[], object], otherwise: Callable[[], object] = nothing
    ) -> None:
        """For code that assigns to no name."""
        with self.block() as first:
            then()
        with self.block() as second:
            otherwise()
        self.out.append(If(self.at, test, first, second))

    # ---- Variables ------------------------------------------------------------------------------

    def variable(self, name: str) -> Variable:
        """A new one, which is the same in each reading."""
        key = (self.node, name)
        self._made[key] = count = self._made.get(key, 0) + 1
        return self._root(self._variables.setdefault((key, count), Variable(name)))

    def _root(self, variable: Variable) -> Variable:
        while variable in self._merged:
            variable = self._merged[variable]
        return variable

    def lookup(self, name: str) -> Expr | None:
        values = self.here.names.get(name, _UNSET)
        if None in values:
            return None
        if bound := [each for each in values if isinstance(each, Bound)]:
            if len(values) > 1:
                raise Refusal(
                    f"what {name!r} stands for depends on a test; call each in its own branch"
                )
            return Static(kinds.NONE, bound[0].value)
        roots = {self._root(each) for each in values if isinstance(each, Variable)}
        first, *others = sorted(roots, key=lambda each: each.serial)
        for other in others:
            first, other = (other, first) if other.is_declared else (first, other)
            self._merged[other], self.changed = first, True
            first.is_anchored |= other.is_anchored
            first.type = first.type if first.is_declared else kinds.join(first.type, other.type)
        if (among := self.here.among.get(name)) and _NOT_NONE in among:
            among = among - {_NOT_NONE} | {*range(len(kinds.alternatives(first.type)[0]))}
        return Name(first.type, first, among)

    def bind(self, name: str, value: Expr, declared: Type | None = None) -> None:
        self.here.among.pop(name, None)
        if isinstance(value, Static):
            conversions.need_storable(value)
            self.here.names[name] = frozenset([Bound(value.value)])
            return
        variable = self.variable(name)
        variable.is_users = True
        if declared and not variable.is_declared:
            variable.type, variable.is_declared = declared, True
        self.here.names[name] = frozenset([variable])
        self.assign(variable, value)
        if not kinds.alternatives(value.type)[1]:
            self.here.among[name] = frozenset([_NOT_NONE])

    @contextmanager
    def inner_names(self, node: ast.AST, names: Sequence[str]) -> Iterator[None]:
        """For a comprehension or a lambda, whose names hide the function's own."""
        self._hidden.append(self._hide(node, names))
        self.locals = self.locals | {*names}
        try:
            yield
        finally:
            self._restore(self._hidden.pop())

    @contextmanager
    def names_around(self, node: ast.AST) -> Iterator[None]:
        """As they are where that function or generator is written, whatever hides them now."""
        stack = self._hidden
        inner = [each for each in stack if node is each.node or node not in ast.walk(each.node)]
        now = self._hide(node, [name for each in inner for name in each.names])
        self._hidden = [each for each in stack if each not in inner]
        for each in reversed(inner):
            self._restore(each)
        try:
            yield
        finally:
            self._hidden = stack
            self._restore(now)

    def _hide(self, node: ast.AST, names: Sequence[str]) -> _Hidden:
        return _Hidden(
            node, {name: self.here.names.get(name, _UNSET) for name in names}, self.locals
        )

    def _restore(self, hidden: _Hidden) -> None:
        self.locals = hidden.locals
        for name, values in hidden.names.items() if self.flow else ():
            self.here.names[name] = values
            self.here.among.pop(name, None)

    def assign(self, variable: Variable, value: Expr) -> Name:
        value = conversions.need_value(value)
        if not variable.is_declared:
            self.widen(variable, value.type)
            if not variable.is_anchored and conversions.is_anchored(value):
                variable.is_anchored = self.changed = True
        converted = conversions.bound(self, value, variable.type)
        self.out.append(Assign(self.at, converted, variable))
        return Name(variable.type, variable)

    def unset(self, variable: Variable) -> None:
        """For one that a loop gives its first value."""
        self.out.append(Unset(self.at, variable))

    def widen(self, variable: Variable, type: Type) -> None:
        if (wider := kinds.join(variable.type, type)) != variable.type:
            # Its first type changes nothing that was read before.
            self.changed |= variable.type != kinds.UNKNOWN
            variable.type = wider

    def kept(self, value: Expr, name: str = "kept") -> Expr:
        """The value as it is now, whatever is assigned later."""
        if isinstance(value, Const | Static):
            return value
        kept = self.assign(self.variable(name), value)
        kept.among = value.among if isinstance(value, Name) else None
        return kept

    def held(self, value: Expr, name: str = "held") -> Expr:
        """A form that costs nothing to use twice."""
        return value if isinstance(value, Name) else self.kept(value, name)

    def checked(self, value: Expr) -> Expr:
        """Fails here if Python would, though nothing may use the value."""
        return self.kept(value) if may_fail(value) else value

    def instead(self, value: Expr, answer: Expr) -> Expr:
        """`answer`. If that is a constant, `value` is still evaluated, since it may fail."""
        if isinstance(answer, Const | Static):
            self.checked(value)
        return answer

    def then(self, earlier: Sequence[Expr], read: Callable[[], T]) -> tuple[list[Expr], T]:
        """Reads what Python evaluates next. `earlier` goes before any statements of that."""
        start = len(self.out)
        result = read()
        if len(self.out) == start or not earlier:
            return list(earlier), result
        added = list(statements_in(self.out[start:]))
        assigned = {each.variable for each in added if isinstance(each, Assign)}
        with self.block() as first:
            kept = [
                each
                if isinstance(each, Name) and each.variable not in assigned
                else self.kept(each)
                for each in earlier
            ]
        self.out[start:start] = first
        return kept, result

    def result_of(self, action: Change | Call, name: str = "result") -> Expr:
        """Runs something that has effects, as a statement of its own."""
        if action.type == kinds.NONE:
            self.do(action)
            return Const(kinds.NONE, None)
        return self.kept(action, name)

    def change(
        self, code: str, args: Sequence[Expr], type: Type = kinds.NONE, **details: Any
    ) -> Expr:
        return self.result_of(dataclasses.replace(Change(type, code, args), **details))

    def discard(self, result: Name) -> None:
        """Nothing will read `result`, so a change that has just given it need not."""
        match self.out[-1:]:
            case [Assign(at, Change() as change, variable)] if variable is result.variable:
                if change.if_unused:
                    quicker = dataclasses.replace(change, type=kinds.NONE, code=change.if_unused)
                    self.out[-1] = Do(at, quicker)
