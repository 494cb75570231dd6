"""The typed tree. Expressions change nothing, so C++ may evaluate their parts in any order.

`code` is a C++ pattern, in which `{0}` stands for the first argument. No user's text is in it but
names that schema/ has checked. A `step` leads from an object to a part of it: a field's name, ITEM,
TARGET, or "" for the object itself.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cunest.schema.model import Type
from cunest.translate.kinds import BOOL, INT, NONE, UNKNOWN
from cunest.translate.source import At

ITEM, TARGET, ANY = "[]", "*", "..."
IS_NONE = -1
INDEX, AT = "py::index()", "py::at({0}, {1}, PY_HERE)"
"""Codes that later steps look for."""


@dataclass(eq=False)
class Variable:
    name: str
    type: Type = UNKNOWN
    is_declared: bool = False
    """Its type was given, so values are converted to it."""
    is_anchored: bool = False
    """It may refer to something whose type was given, so changes through it cannot widen it."""
    is_constant: bool = False
    is_users: bool = False
    """A name in the source stands for it."""
    serial: int = field(default_factory=itertools.count().__next__)
    """Orders a set of them, so that a kernel's C++ is the same in each process."""


@dataclass(eq=False)
class Expr:
    type: Type

    def parts(self) -> Sequence[Expr]:
        return ()


@dataclass(eq=False)
class Const(Expr):
    value: Any


@dataclass(eq=False)
class Static(Expr):
    """What exists only during translation, such as a module, a function or a `range`."""

    value: Any


@dataclass(eq=False)
class Name(Expr):
    variable: Variable
    among: frozenset[int] | None = None
    """The members of its union that a test has left, with IS_NONE if it may be None."""


@dataclass(eq=False)
class Apply(Expr):
    code: str
    args: Sequence[Expr]

    def parts(self) -> Sequence[Expr]:
        return self.args


@dataclass(eq=False)
class Part(Apply):
    """Something that lies in the first argument."""

    step: str = ""


class Take(NamedTuple):
    """An argument, or with `source` its parts, is copied or moved to that step of the result."""

    arg: int
    step: str
    source: str = ""


@dataclass(eq=False)
class Compute(Apply):
    """A new value."""

    takes: Sequence[Take] = ()


@dataclass(eq=False)
class Display(Compute):
    """A tuple or a list of its arguments."""


@dataclass(eq=False)
class Convert(Compute):
    """Its argument, as another type."""


@dataclass(eq=False)
class Allocate(Compute):
    """A pointer to a new object."""


@dataclass(eq=False)
class Address(Compute):
    """A pointer to an object that is held by value."""


@dataclass(eq=False)
class Call(Expr):
    function: Function
    args: Sequence[Expr]

    def parts(self) -> Sequence[Expr]:
        return self.args


class Effect(enum.Enum):
    """What a change does at its place, for those that refer to what lies there."""

    KEEPS = enum.auto()
    MOVES = enum.auto()
    DESTROYS = enum.auto()


@dataclass(eq=False)
class Change(Apply):
    """A statement's whole value, which writes at `step` in its first `targets` arguments.

    `takes` lead into the first. With `yields`, the result is an item that has left it.
    """

    step: str = ""
    effect: Effect = Effect.KEEPS
    takes: Sequence[Take] = ()
    targets: int = 1
    yields: bool = False
    is_filter: bool = False
    """It alone fills its target, and takes each item of one list once at most."""
    if_unused: str = ""
    """Quicker code, which has no result."""


@dataclass(eq=False)
class Stmt:
    at: At

    def values(self) -> Sequence[Expr]:
        return ()

    def blocks(self) -> Sequence[list[Stmt]]:
        return ()


@dataclass(eq=False)
class Do(Stmt):
    value: Expr

    def values(self) -> Sequence[Expr]:
        return (self.value,)


@dataclass(eq=False)
class Assign(Do):
    variable: Variable


@dataclass(eq=False)
class Return(Do):
    pass


@dataclass(eq=False)
class Raise(Do):
    kind: str


@dataclass(eq=False)
class If(Do):
    then: list[Stmt]
    otherwise: list[Stmt]

    def blocks(self) -> Sequence[list[Stmt]]:
        return self.then, self.otherwise


@dataclass(eq=False)
class Loop(Do):
    """While its value is true. `steps` assign numbers, after each round."""

    body: list[Stmt]
    steps: Sequence[Assign] = ()

    def blocks(self) -> Sequence[list[Stmt]]:
        return (self.body,)


@dataclass(eq=False)
class Unset(Stmt):
    """The variable has no value from here on, and needs none until it is assigned."""

    variable: Variable


@dataclass(eq=False)
class Jump(Stmt):
    word: str


@dataclass(eq=False)
class Function:
    """A Python function, for one list of argument types."""

    name: str
    at: At
    parameters: list[Variable] = field(default_factory=list)
    body: list[Stmt] = field(default_factory=list)
    result: Type = UNKNOWN
    is_pure: bool = False
    """Its result is a plain value, and it changes nothing."""
    returns_anchored: bool = False


NO_VALUE, MINUS_ONE = Const(NONE, None), Const(INT, -1)
FALSE, TRUE = Const(BOOL, False), Const(BOOL, True)


def placeholders(count: int) -> str:
    """`{0}, {1}, ...`, for a `code`."""
    return ", ".join(f"{{{at}}}" for at in range(count))


def static(value: object) -> Static:
    return Static(NONE, value)


def within(*values: Expr) -> list[Expr]:
    """These, and all of their parts."""
    found = list(values)
    for each in found:
        found += each.parts()
    return found


def may_fail(value: Expr) -> bool:
    return any(isinstance(e, Call) or "PY_HERE" in getattr(e, "code", "") for e in within(value))


def statements_in(block: Sequence[Stmt]) -> Iterator[Stmt]:
    for statement in block:
        yield statement
        if isinstance(statement, Loop):
            yield from statement.steps
        for inner in statement.blocks():
            yield from statements_in(inner)


def effects_in(block: Sequence[Stmt]) -> list[Expr]:
    return [
        each
        for statement in statements_in(block)
        for each in expressions_in(statement)
        if isinstance(each, Change) or (isinstance(each, Call) and not each.function.is_pure)
    ]


def expressions_in(statement: Stmt) -> list[Expr]:
    """Not those of the blocks inside it."""
    return within(*statement.values())
