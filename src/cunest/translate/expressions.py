"""From Python's expressions to the typed tree."""

import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cunest.schema.model import Map, Scalar, Vector
from cunest.translate import (
    calls,
    conditions,
    containers,
    formats,
    kinds,
    loops,
    objects,
    operators,
)
from cunest.translate.body import Body, merged
from cunest.translate.constants import constant, literal
from cunest.translate.conversions import cast, choice, definite, known, narrowest, need_value
from cunest.translate.kinds import BOOL, NONE, STR, UNKNOWN
from cunest.translate.names import names_in
from cunest.translate.source import Refusal
from cunest.translate.tree import Compute, Const, Expr, If, Name, Static, static


def read(body: Body, node: ast.expr) -> Expr:
    with body.reading(node):
        if type(node) not in _READERS:
            raise Refusal(_REFUSED.get(type(node), "a kernel has no such expression"))
        return _READERS[type(node)](body, node)


def read_all(body: Body, nodes: Sequence[ast.expr], earlier: Sequence[Expr] = ()) -> list[Expr]:
    """From left to right. `*` unpacks a tuple of fixed length."""
    values = list(earlier)
    for node in nodes:
        values, more = body.then(values, functools.partial(_spread, body, node))
        values += more
    return values


def _spread(body: Body, node: ast.expr) -> list[Expr]:
    if not isinstance(node, ast.Starred):
        return [read(body, node)]
    with body.reading(node):
        if items := containers.fixed_items(body, definite(body, read(body, node.value))):
            return items
        raise Refusal("* here needs a tuple of fixed length; pass the list itself")


def _name(body: Body, node: ast.Name) -> Expr:
    name = node.id
    if name not in body.locals:
        if found := body.lookup(f"^{name}"):
            return found
        try:
            return constant(body, body.scope[name])
        except KeyError:
            raise Refusal(f"the name {name!r} is not defined here") from None
    if found := body.lookup(name):
        return narrowest(found)
    raise Refusal(
        f"{name!r} may have no value here; give it one before the test or the loop that assigns it"
    )


def _constant(body: Body, node: ast.Constant) -> Expr:
    return literal(node.value) or static(node.value)


def _binary(body: Body, node: ast.BinOp) -> Expr:
    return binary(body, node.op, *read_all(body, [node.left, node.right]))


def binary(body: Body, op: ast.operator, a: Expr, b: Expr) -> Expr:
    operator = operators.OPERATORS[type(op)]
    own = objects.special(body, a, f"__{operator.method}__", b)
    return (
        own
        or objects.special(body, b, f"__r{operator.method}__", a)
        or operators.binary(body, operator, a, b)
    )


def _unary(body: Body, node: ast.UnaryOp) -> Expr:
    if isinstance(node.op, ast.Not):
        return _truth(body, node)
    value = read(body, node.operand)
    name = {ast.USub: "neg", ast.UAdd: "pos"}.get(type(node.op), "invert")
    return objects.special(body, value, f"__{name}__") or operators.unary(body, node.op, value)


def _truth(body: Body, node: ast.expr) -> Expr:
    test = conditions.test_of(body, node)
    body.flow = merged(test.true, test.false)
    return test.value


def either(body: Body, test: conditions.Test, *ways: Callable[[], Expr]) -> Expr:
    """The first way if the test holds, and else the second."""
    blocks, flows = [], []
    values: list[Expr | None] = []
    for flow, way in zip((test.true, test.false), ways, strict=True):
        body.flow = flow
        values.append(Compute(UNKNOWN, "", []))
        with body.block() as block, body.deferring():
            values[-1] = way() if flow else None
        blocks.append(block)
        flows.append(body.flow)
    body.flow = merged(*flows)
    first, second = values
    if first is None or second is None:
        body.checked(test.value)
        body.out += blocks[0] + blocks[1]
        return first or second or Const(NONE, None)
    type = kinds.join(need_value(first).type, need_value(second).type)
    if not any(blocks) and all(kinds.rank(each) >= 0 for each in (type, first.type, second.type)):
        return choice(test.value, cast(first, type), cast(second, type))
    result = body.variable("chosen")
    for block, value in zip(blocks, (first, second), strict=True):
        with body.block() as last:
            body.assign(result, value)
        block += last
    body.out.append(If(body.at, test.value, *blocks))
    return Name(result.type, result)


def _conditional(body: Body, node: ast.IfExp) -> Expr:
    test = conditions.test_of(body, node.test)
    return either(body, test, lambda: read(body, node.body), lambda: read(body, node.orelse))


def _is_test(node: ast.expr) -> bool:
    if isinstance(node, ast.BoolOp):
        return all(map(_is_test, node.values))
    is_call = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance"
    return (
        is_call or isinstance(node, ast.Compare) or isinstance(getattr(node, "op", None), ast.Not)
    )


def _and_or(body: Body, node: ast.BoolOp) -> Expr:
    if _is_test(node):
        return _truth(body, node)

    def from_on(at: int) -> Expr:
        part = node.values[at]
        if at + 1 == len(node.values):
            return read(body, part)
        is_and = isinstance(node.op, ast.And)
        if _is_test(part):
            test, value = conditions.test_of(body, part), Const(BOOL, not is_and)
        else:
            value = body.held(read(body, part))  # type: ignore[assignment]
            test = conditions.plain(body, objects.truth(body, value))
        if is_and:
            return either(body, test, lambda: from_on(at + 1), lambda: value)
        present = definite if kinds.is_optional(value.type) else lambda _, same: same
        return either(body, test, lambda: present(body, value), lambda: from_on(at + 1))

    return from_on(0)


def _call(body: Body, node: ast.Call) -> Expr:
    is_method = isinstance(node.func, ast.Attribute)
    head = read(body, node.func.value if isinstance(node.func, ast.Attribute) else node.func)
    if (
        not is_method
        and isinstance(head, Static)
        and head.value is isinstance
        and len(node.args) == 2
    ):
        return objects.instance_test(
            body.held(read(body, node.args[0])), conditions.classes_in(body, node.args[1])
        )[0]
    if any(each.arg is None for each in node.keywords):
        raise Refusal("a kernel has no ** in a call; name each argument")
    head, *values = read_all(body, [*node.args, *(each.value for each in node.keywords)], [head])
    count = len(values) - len(node.keywords)
    keywords = {
        str(each.arg): value for each, value in zip(node.keywords, values[count:], strict=True)
    }
    if isinstance(node.func, ast.Attribute):
        return calls.method(body, head, node.func.attr, values[:count], keywords)
    return calls.call(body, head, values[:count], keywords)


def read_index(body: Body, container: Expr, node: ast.expr) -> tuple[Expr, list[Expr]]:
    """The container, and one index or the three parts of a slice."""
    if not isinstance(node, ast.Slice):
        container, *rest = read_all(body, [node], [container])
        return container, rest
    none = ast.copy_location(ast.Constant(None), node)
    container, *ends = read_all(
        body, [each or none for each in (node.lower, node.upper, node.step)], [container]
    )
    return container, list(containers.slice_ends(body, ends))


def _subscript(body: Body, node: ast.Subscript) -> Expr:
    container = read(body, node.value)
    if isinstance(container, Static) and hasattr(container.value, "__class_getitem__"):
        return static(body.program.evaluate(body, node))
    return item(body, *read_index(body, container, node.slice))


def item(body: Body, container: Expr, index: list[Expr]) -> Expr:
    if len(index) == 3:
        return containers.sliced(body, definite(body, container), index)
    own = objects.special(body, container, "__getitem__", *index)
    return own or containers.item_at(body, definite(body, container), need_value(index[0]))


def _list(body: Body, node: ast.List) -> Expr:
    if not any(isinstance(each, ast.Starred) for each in node.elts):
        return containers.new_list(body, read_all(body, node.elts))
    return _filled(body, containers.empty(body, Vector(UNKNOWN)), node.elts, containers.append)


def _filled(
    body: Body, made: Expr, nodes: list[ast.expr], add: Callable[[Body, Expr, Expr], object]
) -> Expr:
    for node in nodes:
        with body.reading(node):
            if not isinstance(node, ast.Starred):
                add(body, made, read(body, node))
            elif not containers.extended(body, made, more := read(body, node.value)):
                loops.iterable(body, more).each(body, functools.partial(add, body, made))
    return made


def _dict(body: Body, node: ast.Dict) -> Expr:
    made = containers.empty(body, Map(UNKNOWN, UNKNOWN))
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            calls.method(body, made, "update", [read(body, value)], {})
        else:
            containers.set_entry(body, made, *read_all(body, [key, value]))
    return made


@dataclass(eq=False)
class _Generator(loops.Iterable):
    node: ast.expr
    clauses: list[ast.comprehension]
    elements: list[ast.expr]
    first: loops.Iterable

    def each(self, body: Body, visit: Callable[..., object], done: Expr | None = None) -> None:
        before = body.here.copy()

        def enter(at: int, source: loops.Iterable) -> None:
            source.each(body, functools.partial(take, at), done)

        def take(at: int, value: Expr) -> None:
            body.assign_to(self.clauses[at].target, value)
            filtered(at, self.clauses[at].ifs)

        def filtered(at: int, tests: list[ast.expr]) -> None:
            if tests:
                test = conditions.test_of(body, tests[0])
                body.flow = test.true or test.false
                body.branch(test.value, lambda: filtered(at, tests[1:]) if test.true else None)
            elif at + 1 < len(self.clauses):
                enter(at + 1, loops.iterable(body, read(body, self.clauses[at + 1].iter)))
            else:
                values = read_all(body, self.elements)
                with body.names_around(self.node):
                    visit(*values)

        names = [name for clause in self.clauses for name in names_in(clause.target)]
        with body.inner_names(self.node, names):
            enter(0, self.first)
        if any(body.here.names.get(name) != values for name, values in before.names.items()):
            raise Refusal(
                "a comprehension cannot assign to a name that has a value already; write a loop"
            )
        body.flow = before


def _generator(body: Body, node: Any, *elements: ast.expr) -> _Generator:
    first = loops.iterable(body, read(body, node.generators[0].iter))
    return _Generator(node, node.generators, list(elements), first)


def _list_comprehension(body: Body, node: ast.ListComp) -> Expr:
    made = loops.list_of(body, generator := _generator(body, node, node.elt))
    is_filter = [ast.unparse(each.target) for each in node.generators] == [ast.unparse(node.elt)]
    if is_filter and isinstance(generator.first, loops.Items):
        loops.mark_filter(body.out[-1])
        tested = {name for test in node.generators[0].ifs for name in names_in(test)}
        if isinstance(node.elt, ast.Name) and node.elt.id not in tested:
            # A constant may filter out every item, and the list has their type even then.
            with body.block():
                containers.extended(body, made, generator.first.items)
            assert isinstance(made, Name)
            return Name(made.variable.type, made.variable)
    return made


def _comprehension(body: Body, node: ast.SetComp | ast.DictComp) -> Expr:
    if isinstance(node, ast.SetComp):
        made = containers.empty(body, Map(UNKNOWN, None, set))
        _generator(body, node, node.elt).each(
            body, functools.partial(containers.add_key, body, made)
        )
    else:
        made = containers.empty(body, Map(UNKNOWN, UNKNOWN))
        _generator(body, node, node.key, node.value).each(
            body, functools.partial(containers.set_entry, body, made)
        )
    return made


def _text(body: Body, node: ast.JoinedStr) -> Expr:
    return operators.concatenated(read_all(body, node.values), STR)


def _formatted(body: Body, node: ast.FormattedValue) -> Expr:
    value, parts = known(read(body, node.value)), getattr(node.format_spec, "values", [])
    if node.conversion not in (-1, ord("s")) and not (
        isinstance(value.type, Scalar) and kinds.is_pythons(value.type)
    ):
        raise Refusal("a kernel has !r only for numbers; write the quotes yourself")
    if not all(isinstance(part, ast.Constant) for part in parts):
        raise Refusal("a format must be constant; use rjust or ljust for a width that varies")
    value = value if node.conversion == -1 else formats.as_text(body, value)
    return formats.formatted(body, value, "".join(part.value for part in parts))


def _named(body: Body, node: ast.NamedExpr) -> Expr:
    body.bind(node.target.id, read(body, node.value))
    return _name(body, node.target)


_READERS: dict[type, Callable[[Body, Any], Expr]] = {
    ast.Name: _name,
    ast.Constant: _constant,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _and_or,
    ast.Compare: conditions.compare_chain,
    ast.IfExp: _conditional,
    ast.Call: _call,
    ast.Attribute: lambda body, node: objects.attribute(body, read(body, node.value), node.attr),
    ast.Subscript: _subscript,
    ast.Tuple: lambda body, node: containers.new_tuple(body, read_all(body, node.elts)),
    ast.List: _list,
    ast.Set: lambda body, node: _filled(
        body, containers.empty(body, Map(UNKNOWN, None, set)), node.elts, containers.add_key
    ),
    ast.Dict: _dict,
    ast.ListComp: _list_comprehension,
    ast.SetComp: _comprehension,
    ast.DictComp: _comprehension,
    ast.GeneratorExp: lambda body, node: static(_generator(body, node, node.elt)),
    ast.JoinedStr: _text,
    ast.FormattedValue: _formatted,
    ast.NamedExpr: _named,
    ast.Lambda: lambda body, node: static(calls.Inner(node, body.function.at.node)),
}
_REFUSED: dict[type, str] = {
    ast.Yield: "a kernel has no generator functions; append to a list, and return that",
    ast.YieldFrom: "a kernel has no generator functions; extend a list, and return that",
    ast.Await: "a kernel has no await; a thread waits only at cn.sync_threads()",
    ast.Slice: "a slice of an array would share its memory; index it in a loop over a range",
}
