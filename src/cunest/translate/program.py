"""Reads a kernel, and each function that it calls for each list of argument types."""

from __future__ import annotations

import ast
import builtins
import types
from collections import ChainMap, Counter
from collections.abc import Mapping
from typing import Any

from cunest.schema.model import Type
from cunest.translate import calls, expressions, kinds, statements
from cunest.translate.body import Body, Bound
from cunest.translate.conversions import is_open
from cunest.translate.extern import Extern
from cunest.translate.names import assigned_names, parameters_of
from cunest.translate.signatures import closure_of, parameter_type
from cunest.translate.source import At, Refusal, definition_of, lines_of
from cunest.translate.tree import Const, Expr, Function, Name, Static, Variable, effects_in

_MOST_READINGS = 40
_MOST_FORMS = 64


class _Reader(Body):
    def read(self, node: ast.expr) -> Expr:
        return expressions.read(self, node)

    def call(self, callee: Expr, /, *args: Expr, **keywords: Expr) -> Expr:
        return calls.call(self, callee, args, keywords)

    def assign_to(self, target: ast.expr, value: Expr) -> None:
        statements.assign_to(self, target, value)


class Program:
    def __init__(
        self, function: types.FunctionType, lines: list[str], names: Mapping[str, Any]
    ) -> None:
        self.shared: dict[Variable, int] = {}
        """The length of each array in shared memory."""
        self.externs: dict[str, Extern] = {}
        self.bodies_of: dict[ast.AST, Body] = {}
        self._known: dict[object, tuple[Body, dict[str, Variable | Bound]]] = {}
        self._forms: Counter[ast.AST] = Counter()
        self._definitions: dict[types.FunctionType, At] = {}
        self._read: dict[Function, bool] = {}
        """Those that this round has begun to read, and whether it has finished."""
        self._used_early: set[Function] = set()
        self._is_stale = False

        at = definition_of(function, lines)
        self.kernel = Function(function.__name__, at)
        body = _Reader(self, self.kernel, ChainMap(*_scopes(function), dict(names)))
        given: dict[str, Variable | Bound] = {}
        args = at.node.args
        if args.vararg or args.kwarg or args.kwonlyargs or args.defaults:
            raise Refusal(
                "a kernel's arguments go by position, with no defaults; give it plain parameters",
                at,
            )
        for each in parameters_of(at.node):
            with body.reading(each):
                if each.arg not in function.__annotations__:
                    raise Refusal(
                        f"a kernel's parameter needs its type, as in `{each.arg}: list[int]`"
                    )
                type = parameter_type(function, function.__annotations__[each.arg], names)
            given[each.arg] = variable = Variable(each.arg, type, is_declared=True)
            self.kernel.parameters.append(variable)
        # A round reads each function until its own types are settled. A function that calls itself
        # sees the result type of the round before.
        for _ in range(_MOST_READINGS):
            self._read, self._used_early, self._is_stale = {}, set(), False
            self._settle(body, given)
            if not self._is_stale:
                break
        else:
            raise Refusal(
                "the result of a function here has ever larger types; give it a dataclass", at
            )
        if body.refusal:
            raise body.refusal

    def specialised(
        self, target: types.FunctionType | calls.Inner, given: dict[str, Expr]
    ) -> tuple[Function, Refusal | None]:
        forms = {name: _form_of(value) for name, value in given.items()}
        key = (target, *forms.items())
        if key not in self._known:
            self._known[key] = self._new(target, forms)
        body, parameters = self._known[key]
        if body.function not in self._read:
            self._settle(body, parameters)
        if not self._read[body.function]:
            self._used_early.add(body.function)
            return body.function, None
        return body.function, body.refusal

    def widen_result(self, function: Function, type: Type, by_caller: bool) -> bool:
        """Whether a type that it had has changed. A caller's change takes another round."""
        before, function.result = function.result, kinds.join(function.result, type)
        if function.result != before:
            self._is_stale |= by_caller
            self.note_change(function)
        return before not in (function.result, kinds.UNKNOWN)

    def note_change(self, function: Function) -> None:
        self._is_stale |= function in self._used_early

    def evaluate(self, body: Body, node: ast.expr) -> object:
        """An annotation."""
        try:
            found = eval(compile(ast.Expression(node), "<annotation>", "eval"), {}, body.scope)
            return eval(found, {}, body.scope) if isinstance(found, str) else found
        except Exception as error:
            raise Refusal(f"cannot evaluate this type: {error}") from None

    def _new(
        self, target: types.FunctionType | calls.Inner, forms: dict[str, Any]
    ) -> tuple[Body, dict[str, Variable | Bound]]:
        if isinstance(target, calls.Inner):
            outer = self.bodies_of[target.home]
            function = Function(
                getattr(target.node, "name", "lambda"), outer.function.at._replace(node=target.node)
            )
            body = _Reader(self, function, _Hiding(outer.scope, outer.locals))
            body.home = target.home
        else:
            if target not in self._definitions:
                self._definitions[target] = definition_of(target, lines_of(target))
            function = Function(target.__name__, self._definitions[target])
            body = _Reader(self, function, ChainMap(*_scopes(target)))
        self._forms[function.at.node] += 1
        if self._forms[function.at.node] > _MOST_FORMS:
            raise Refusal(
                f"{function.name} is called with ever new types; hold the nested values in a "
                "dataclass"
            )
        parameters = {
            name: form
            if isinstance(form, Bound)
            else Variable(name.lstrip("^"), form[0], is_anchored=form[1])
            for name, form in forms.items()
        }
        function.parameters = [each for each in parameters.values() if isinstance(each, Variable)]
        return body, parameters

    def _settle(self, body: Body, parameters: dict[str, Variable | Bound]) -> None:
        function, node = body.function, body.function.at.node
        self._read[function], self.bodies_of[node] = False, body
        function.is_pure = False
        for _ in range(_MOST_READINGS):
            _read_once(body, parameters)
            if not body.changed:
                break
        else:
            body.refusal = Refusal(
                "a variable here has ever larger types; hold the nested values in a dataclass",
                body.at,
            )
        function.body = body.prologue + body.out
        function.is_pure = (
            not effects_in(function.body)
            and not kinds.is_object(function.result)
            and function.result not in (kinds.NONE, kinds.UNKNOWN)
        )
        self._read[function] = True


def _read_once(body: Body, parameters: dict[str, Variable | Bound]) -> None:
    body.begin()
    node = body.function.at.node
    assigned = assigned_names(node)
    body.locals = {*assigned, *parameters}
    for name, parameter in parameters.items():
        if name in assigned and isinstance(parameter, Variable):
            body.bind(name, Name(parameter.type, parameter))
        else:
            body.here.names[name] = frozenset([parameter])
    if isinstance(node, ast.Lambda):
        with body.deferring():
            statements.give_back(body, body.read(node.body))
        return
    statements.read_into(body, node.body)
    if body.flow:
        with body.deferring():
            statements.give_back(body, Const(kinds.NONE, None))


def _form_of(value: Expr) -> object:
    if isinstance(value, Static):
        try:
            hash(value.value)
        except TypeError:
            raise Refusal(
                f"a {type(value.value).__name__} is not a value that a kernel can hold"
            ) from None
        return Bound(value.value)
    return kinds.settled(value.type), not (kinds.is_mutable(value.type) and is_open(value))


def _scopes(function: types.FunctionType) -> list[dict[str, Any]]:
    return [closure_of(function), function.__globals__, vars(builtins)]


class _Hiding(ChainMap[str, Any]):
    """For an inner function: an outer variable that has no value hides the module's name too."""

    def __init__(self, scope: Mapping[str, Any], hidden: set[str]) -> None:
        super().__init__(scope)  # type: ignore[arg-type]
        self._hidden = hidden

    def __getitem__(self, name: str) -> Any:
        if name in self._hidden:
            raise KeyError(name)
        return super().__getitem__(name)
