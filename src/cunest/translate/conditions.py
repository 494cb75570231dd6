"""Comparisons, and tests with what each answer tells of the names."""

import ast
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from cunest.schema.model import Bag, Enum, Map, Pointer, String, Union, Vector
from cunest.schema.walk import children
from cunest.translate import containers, kinds, loops, objects
from cunest.translate.body import Body, Flow, merged
from cunest.translate.comparisons import both, compared, need_comparable, negated
from cunest.translate.conversions import convert, definite, known, numeric, possible
from cunest.translate.kinds import BOOL, NONE, rank, shown
from cunest.translate.source import Refusal
from cunest.translate.tree import IS_NONE, Compute, Const, Expr, If, Name, Static

_SYMBOLS: dict[type, tuple[str, str, str]] = {
    ast.Eq: ("==", "__eq__", "__eq__"),
    ast.NotEq: ("!=", "__ne__", "__ne__"),
    ast.Lt: ("<", "__lt__", "__gt__"),
    ast.LtE: ("<=", "__le__", "__ge__"),
    ast.Gt: (">", "__gt__", "__lt__"),
    ast.GtE: (">=", "__ge__", "__le__"),
}


class Test(NamedTuple):
    """A bool, and what is known where it is true and where it is false."""

    value: Expr
    true: Flow | None
    false: Flow | None


def plain(body: Body, value: Expr) -> Test:
    answers = (value.value,) if isinstance(value, Const) else (True, False)
    true, false = (body.here.copy() if each in answers else None for each in (True, False))
    return Test(value, true, false)


def test_of(body: Body, node: ast.expr) -> Test:
    with body.reading(node):
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            inner = test_of(body, node.operand)
            return Test(negated(inner.value), inner.false, inner.true)
        if isinstance(node, ast.BoolOp):
            test = test_of(body, node.values[0])
            for each in node.values[1:]:
                read = functools.partial(test_of, body, each)
                test = chained(body, test, read, isinstance(node.op, ast.And))
            return test
        if (
            isinstance(node, ast.Call)
            and len(node.args) == 2
            and isinstance(node.args[0], ast.Name)
        ):
            callee = body.read(node.func) if isinstance(node.func, ast.Name) else None
            if isinstance(callee, Static) and callee.value is isinstance:
                value = body.read(node.args[0])
                test_value, among = objects.instance_test(value, classes_in(body, node.args[1]))
                return narrowed(plain(body, test_value), node.args[0].id, value, among)
        test = plain(body, objects.truth(body, body.read(node)))
        return _without_none(body, test, node)


def _without_none(body: Body, test: Test, node: ast.expr) -> Test:
    """After a test of a name's truth, or of whether it is None."""
    flow = test.true
    match node:
        case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            node, flow = left, test.false if isinstance(op, ast.Is) else test.true
    node = node.target if isinstance(node, ast.NamedExpr) else node
    value = body.lookup(node.id) if flow and isinstance(node, ast.Name) else None
    if flow and isinstance(node, ast.Name) and value and isinstance(value.type, Union):
        flow.among[node.id] = frozenset(possible(value))
    return test


def narrowed(test: Test, name: str, value: Expr, among: frozenset[int] | None) -> Test:
    if among is not None and isinstance(value.type, Union):
        before = getattr(value, "among", None) or frozenset(
            range(IS_NONE if value.type.nullable else 0, len(value.type.members))
        )
        for flow, left in ((test.true, before & among), (test.false, before - among)):
            if flow and left:
                flow.among[name] = left
    return test


def classes_in(body: Body, node: ast.expr) -> tuple[type, ...]:
    if isinstance(node, ast.Tuple | ast.BinOp):
        parts = node.elts if isinstance(node, ast.Tuple) else (node.left, node.right)
        return tuple(cls for part in parts for cls in classes_in(body, part))
    found = body.read(node)
    given: Any = found.value if isinstance(found, Static | Const) else found
    classes = getattr(given, "__args__", None) or (type(None) if given is None else given,)
    if not all(isinstance(cls, type) for cls in classes):
        raise Refusal("expected a class, or several in a tuple")
    return tuple(classes)


def chained(body: Body, first: Test, read: Callable[[], Test], is_and: bool = True) -> Test:
    """`first and ...`, or else `first or ...`."""
    goes_on = first.true if is_and else first.false
    if goes_on is None:
        return first
    body.flow = goes_on
    with body.block() as block:
        second = read()
    if block:
        answer = body.variable("answer")
        value: Expr = body.assign(answer, first.value)
        with body.block() as last:
            body.assign(answer, second.value)
        body.out.append(If(body.at, value if is_and else negated(value), block + last, []))
    else:
        value = both(first.value, second.value, "&&" if is_and else "||")
    if is_and:
        return Test(value, second.true, merged(first.false, second.false))
    return Test(value, merged(first.true, second.true), second.false)


def compare_chain(body: Body, node: ast.Compare) -> Expr:
    def from_on(at: int, left: Expr) -> Test:
        (left,), right = body.then([left], lambda: body.read(node.comparators[at]))
        first = plain(body, comparison(body, node.ops[at], left, right))
        if at + 1 == len(node.ops):
            return first
        return chained(body, first, lambda: from_on(at + 1, right))

    test = from_on(0, body.read(node.left))
    body.flow = merged(test.true, test.false)
    return test.value


def comparison(body: Body, op: ast.cmpop, a: Expr, b: Expr) -> Expr:
    if isinstance(op, ast.In | ast.NotIn):
        found = contains(body, b, a)
        return found if isinstance(op, ast.In) else negated(found)
    if isinstance(op, ast.Is | ast.IsNot) or (
        isinstance(op, ast.Eq | ast.NotEq) and NONE in (known(a).type, known(b).type)
    ):
        same = _identical(body, a, b)
        return same if isinstance(op, ast.Is | ast.Eq) else negated(same)
    symbol, method, mirror = _SYMBOLS[type(op)]
    if own := objects.special(body, a, method, b) or objects.special(body, b, mirror, a):
        return objects.truth(body, own)
    if symbol == "!=" and (own := objects.special(body, a, "__eq__", b)):
        return negated(objects.truth(body, own))
    if symbol not in ("==", "!="):
        a, b = numeric(body, a), numeric(body, b)
    elif kinds.is_counter(a.type) and kinds.is_counter(b.type):
        differ = _counts_differ(body, body.held(a), body.held(b))
        return differ if symbol == "!=" else negated(differ)
    elif max(rank(known(a).type), rank(known(b).type)) >= 0:
        a, b = (numeric(body, each) if isinstance(each.type, Enum) else each for each in (a, b))
    return compared(symbol, known(a), known(b))


def _counts_differ(body: Body, a: Expr, b: Expr) -> Expr:
    """Unlike a dict, a Counter takes a count of zero for a missing key."""
    variable = body.variable("differ")
    differ = body.assign(variable, Const(BOOL, False))

    def count(counter: Expr, key: Expr) -> Expr:
        is_empty = children(counter.type)[0] == kinds.UNKNOWN
        return Const(kinds.INT, 0) if is_empty else containers.item_at(body, counter, key)

    def visit(key: Expr) -> None:
        if key.type != kinds.UNKNOWN:
            body.assign(variable, compared("!=", count(a, key), count(b, key)))

    for counter in (a, b):
        loops.Entries(counter).each(body, visit, differ)
    return differ


def _identical(body: Body, a: Expr, b: Expr) -> Expr:
    if NONE in (known(a).type, known(b).type):
        value = b if a.type == NONE else a
        return body.instead(value, objects.is_none(value))
    are_pointers = isinstance(a.type, Pointer) and isinstance(b.type, Pointer)
    if (
        are_pointers
        and children(a.type) == children(b.type)
        and kinds.is_mutable(*children(a.type))
    ):
        return Compute(BOOL, "({0} == {1})", [a, b])
    members = [each for value in (a, b) for each in kinds.alternatives(value.type)[0]]
    if all(isinstance(each, Enum) or each == BOOL for each in members):
        return compared("==", a, b)
    for one, other in ((a, b), (b, a)):
        if (
            isinstance(one.type, Pointer)
            and one.type.target in kinds.alternatives(other.type)[0]
            and kinds.is_mutable(other.type)
        ):
            return Compute(
                BOOL, "({0} == {1})", [one, convert(body, other, Pointer(one.type.target))]
            )
    raise Refusal(
        f"only objects behind pointers keep their identity, and this is {shown(a.type)}; use ==, "
        "or compare ids"
    )


def contains(body: Body, container: Expr, item: Expr) -> Expr:
    if isinstance(container, Static):
        source = loops.iterable(body, container)
        if not (isinstance(source, loops.Entries) and source.part == "keys"):
            return _found_in(body, source, body.held(item))
        container = source.entries
    if own := objects.special(body, container, "__contains__", item):
        return objects.truth(body, own)
    type = (container := definite(body, container)).type
    if isinstance(type, Map):
        return containers.contains(container, item)
    if isinstance(type, String):
        if type.binary and rank(item.type) >= 0:
            item = containers.one_byte(body, item)
        if (item := definite(body, item)).type != type:
            raise Refusal(
                f"only {shown(type)} can be in {shown(type)}, and this is {shown(item.type)}"
            )
        return Compute(BOOL, "py::contains({0}, {1})", [container, item])
    if 0 < len(kinds.items_of(type) or ()) <= 16:
        found: Expr = Const(BOOL, False)
        for each in containers.fixed_items(body, container) or ():
            found = both(found, comparison(body, ast.Eq(), item, each), "||")
        return found
    if (
        not isinstance(type, Vector | Bag)
        or kinds.is_array(type)
        or objects.class_of(type.item)
        or rank(type.item) == 2
    ):
        return _found_in(body, loops.iterable(body, container), body.held(item))
    need_comparable(type.item, known(item).type)
    return Compute(BOOL, "(py::search({0}, {1}) >= 0)", [container, item])


def _found_in(body: Body, source: loops.Iterable, item: Expr) -> Expr:
    variable = body.variable("found")
    found = body.assign(variable, Const(BOOL, False))

    def visit(each: Expr) -> None:
        if each.type != kinds.UNKNOWN:
            body.assign(variable, comparison(body, ast.Eq(), each, item))

    source.each(body, visit, found)
    return Name(BOOL, variable)
