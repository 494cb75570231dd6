"""What a kernel can loop over."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cunest.schema.model import Bag, FixedArray, Map, Span, String, Vector
from cunest.translate import containers, kinds
from cunest.translate.body import Body
from cunest.translate.comparisons import both, negated
from cunest.translate.constants import new_value
from cunest.translate.conversions import Transient, definite, integer, loaded
from cunest.translate.kinds import BOOL, INT, shown
from cunest.translate.source import Refusal
from cunest.translate.tree import (
    ITEM,
    Assign,
    Change,
    Compute,
    Const,
    Expr,
    Loop,
    Name,
    Part,
    Static,
    Stmt,
    effects_in,
)

Visit = Callable[[Expr], object]


class Cursor(NamedTuple):
    """While `test` holds there is an `item`, and `steps` lead to the next."""

    test: Expr
    item: Expr
    steps: Sequence[Assign]


class Iterable(Transient):
    def cursor(self, body: Body) -> Cursor:
        raise Refusal(
            "a generator must be the whole argument of a call such as sum; use a list comprehension"
        )

    def backwards(self, body: Body) -> Cursor:
        raise Refusal("this cannot be reversed; make it a list first")

    def each(self, body: Body, visit: Visit, done: Expr | None = None) -> None:
        """Loop over the items, until `done`."""
        test, item, steps = self.cursor(body)
        with body.block() as block:
            visit(item)
        body.out.append(Loop(body.at, both(negated(done), test) if done else test, block, steps))


def _counter(body: Body, name: str, start: Expr) -> Name:
    variable = body.variable(name)
    variable.type, variable.is_declared = INT, True
    return body.assign(variable, start)


def _step(body: Body, counter: Name, code: str, *others: Expr) -> Assign:
    return Assign(body.at, Compute(INT, code, [counter, *others]), counter.variable)


@dataclass
class Range(Iterable):
    start: Expr
    stop: Expr
    step: Expr

    def length(self) -> Expr:
        return Compute(
            INT, "py::range_length({0}, {1}, {2}, PY_HERE)", [self.start, self.stop, self.step]
        )

    def cursor(self, body: Body) -> Cursor:
        if isinstance(self.step, Const) and abs(self.step.value) == 1:
            at = _counter(body, "at", self.start)
            test, step = ("<", "+") if self.step.value == 1 else (">", "-")
            return Cursor(
                Compute(BOOL, f"({{0}} {test} {{1}})", [at, self.stop]),
                at,
                [_step(body, at, f"({{0}} {step} 1)")],
            )
        return self._counted(body, _counter(body, "left", self.length()), self.start, "plus")

    def backwards(self, body: Body) -> Cursor:
        left = _counter(body, "left", self.length())
        last = Compute(INT, "py::plus({0}, py::times({1} - 1, {2}))", [self.start, left, self.step])
        return self._counted(body, left, last, "minus")

    def _counted(self, body: Body, left: Name, first: Expr, move: str) -> Cursor:
        at = _counter(body, "at", first)
        steps = [
            _step(body, left, "({0} - 1)"),
            _step(body, at, f"py::{move}({{0}}, {{1}})", self.step),
        ]
        return Cursor(Compute(BOOL, "({0} > 0)", [left]), at, steps)


@dataclass
class Items(Iterable):
    """Like Python, it reads a list's length again at each step."""

    items: Expr

    def cursor(self, body: Body) -> Cursor:
        return self._from(body, Const(INT, 0), "({0} < py::length({1}))", "({0} + 1)")

    def backwards(self, body: Body) -> Cursor:
        last = Compute(INT, "(py::length({0}) - 1)", [self.items])
        return self._from(body, last, "(py::u64({0}) < py::u64(py::length({1})))", "({0} - 1)")

    def _from(self, body: Body, first: Expr, test: str, step: str) -> Cursor:
        at, items = _counter(body, "at", first), self.items
        item = Part(containers.item_type(items.type), "py::nth({0}, {1})", [items, at], ITEM)
        return Cursor(Compute(BOOL, test, [at, items]), loaded(item), [_step(body, at, step)])


@dataclass
class Characters(Iterable):
    text: Expr

    def cursor(self, body: Body) -> Cursor:
        return self._from(body, Const(INT, 0), "({0} < py::length({1}))", "after")

    def backwards(self, body: Body) -> Cursor:
        code = f"py::before<{containers.encoding(self.text)}>({{0}}, py::length({{0}}))"
        return self._from(body, Compute(INT, code, [self.text]), "({0} >= 0)", "before")

    def _from(self, body: Body, first: Expr, test: str, move: str) -> Cursor:
        text, encoding = self.text, containers.encoding(self.text)
        at = _counter(body, "offset", first)
        item: Expr = Part(text.type, f"py::character<{encoding}>({{0}}, {{1}})", [text, at])
        if text.type == kinds.BYTES:
            item = Compute(INT, "py::Int(py::Bytes::code({0}))", [item])
        step = _step(body, at, f"py::{move}<{encoding}>({{1}}, {{0}})", text)
        return Cursor(Compute(BOOL, test, [at, text]), item, [step])


@dataclass
class Entries(Iterable):
    entries: Expr
    part: str = "keys"

    def cursor(self, body: Body) -> Cursor:
        entries, type = self.entries, self.entries.type
        assert isinstance(type, Map)
        size = _counter(body, "size", containers.length(entries))
        at = _counter(
            body, "slot", Compute(INT, "py::next_slot({0}, 0, {1}, PY_HERE)", [entries, size])
        )
        item = loaded(Part(type.key, "py::key_in({0}, {1})", [entries, at], ITEM))
        if type.value and self.part != "keys":
            value = loaded(Part(type.value, "py::value_in({0}, {1})", [entries, at], ITEM))
            item = value if self.part == "values" else containers.new_tuple(body, [item, value])
        step = _step(body, at, "py::next_slot({1}, {0} + 1, {2}, PY_HERE)", entries, size)
        return Cursor(Compute(BOOL, "({0} >= 0)", [at]), item, [step])


@dataclass
class Reversed(Iterable):
    inner: Iterable

    def cursor(self, body: Body) -> Cursor:
        return self.inner.backwards(body)


@dataclass
class Counting(Iterable):
    start: Expr

    def cursor(self, body: Body) -> Cursor:
        count = _counter(body, "count", self.start)
        return Cursor(Const(BOOL, True), count, [_step(body, count, "py::plus({0}, 1ll)")])


@dataclass
class Zipped(Iterable):
    parts: Sequence[Iterable]
    strict: bool = False

    def cursor(self, body: Body) -> Cursor:
        cursors = [part.cursor(body) for part in self.parts]
        test: Expr = Const(BOOL, bool(cursors))
        for cursor in cursors:
            test = both(test, cursor.test)
        if self.strict and cursors:
            some: Expr = Const(BOOL, False)
            for cursor in cursors:
                some = both(some, cursor.test, "||")
            failure = 'py::raise(PY_HERE, "ValueError", "zip() arguments differ in length")'
            test = Compute(BOOL, f"({{0}} || ({{1}} && ({failure}, false)))", [test, some])
        item = containers.new_tuple(body, [cursor.item for cursor in cursors])
        return Cursor(test, item, [step for cursor in cursors for step in cursor.steps])


def iterable(body: Body, value: Expr) -> Iterable:
    if isinstance(value, Static):
        given = value.value
        if isinstance(given, Iterable):
            return given
        if isinstance(given, range):
            return Range(*(Const(INT, each) for each in (given.start, given.stop, given.step)))
        if isinstance(given, enum.EnumMeta):
            value = new_value(body, list(given))
    value = containers.as_sequence(body, definite(body, value))
    if isinstance(value.type, String):
        return Characters(body.kept(value, "text"))
    if isinstance(value.type, Map):
        return Entries(body.kept(value, "entries"))
    if isinstance(value.type, Vector | Bag | Span | FixedArray):
        return Items(body.kept(value, "items"))
    raise Refusal(f"a kernel cannot loop over {shown(value.type)}")


def range_of(body: Body, *given: Expr) -> Range:
    if not 1 <= len(given) <= 3:
        raise Refusal("range takes 1 to 3 integers")
    zero, one = Const(INT, 0), Const(INT, 1)
    full = (zero, given[0], one) if len(given) == 1 else (*given, one)[:3]
    names = ("start", "stop", "step")
    return Range(*(body.kept(integer(body, v), name) for v, name in zip(full, names, strict=True)))


def list_of(body: Body, values: Expr | Iterable, as_class: type | None = None) -> Expr:
    source = values if isinstance(values, Iterable) else iterable(body, values)
    made = containers.empty(body, Vector(kinds.UNKNOWN, as_class=as_class))
    if not (isinstance(source, Items) and containers.extended(body, made, source.items)):
        source.each(body, lambda item: containers.append(body, made, item))
        if isinstance(source, Reversed) and isinstance(source.inner, Items):
            mark_filter(body.out[-1])
    assert isinstance(made, Name)
    return Name(made.variable.type, made.variable)


def mark_filter(loop: Stmt) -> None:
    """For a loop that fills a new list, and appends each item of another once at most."""
    match effects_in([loop]):
        case [Change() as append]:
            append.is_filter = True
