"""What aliases.py knows at each point of a function, and what it decides."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cunest.schema.model import String, Struct, Type, Union
from cunest.schema.walk import children
from cunest.translate import kinds
from cunest.translate.kinds import is_mutable, is_object
from cunest.translate.places import NOWHERE, Place, Places
from cunest.translate.source import At, Refusal
from cunest.translate.tree import (
    TARGET,
    Assign,
    Call,
    Const,
    Convert,
    Effect,
    Expr,
    Function,
    Name,
    Part,
    Stmt,
    Variable,
)


class Use(NamedTuple):
    """An expression may be part of several statements."""

    statement: Stmt
    value: Expr


class Write(NamedTuple):
    place: Place
    effect: Effect
    pointed: Struct | None
    """An object that it moves or destroys, of a class that pointers lead to."""


@dataclass
class Summary:
    """What a function does to what outlives it. Each fact has the line that causes it."""

    writes: dict[Write, At] = field(default_factory=dict)
    apart: dict[tuple[Place, Place], At] = field(default_factory=dict)
    """The first place must not be the second, nor hold it."""
    pinned: dict[Place, At] = field(default_factory=dict)
    """A pointer is made to it."""
    pairs: frozenset[tuple[Place, Place]] = frozenset()
    results: Places = NOWHERE

    def facts(self) -> object:
        return self.writes.keys(), self.apart.keys(), self.pinned.keys(), self.pairs, self.results


@dataclass
class Storage:
    """How one function keeps its values."""

    returns_reference: bool
    referring: set[Variable] = field(default_factory=set)
    slots: dict[Assign, Variable] = field(default_factory=dict)
    """What holds a new object that such a name is given."""
    lenders: dict[Variable, set[Variable]] = field(default_factory=dict)
    """The variables that such a name may lead into."""
    moved: set[Use] = field(default_factory=set)
    copied: set[Use] = field(default_factory=set)
    """Immutable arguments that the callee might otherwise see destroyed."""
    owning: set[Variable] = field(default_factory=set)
    kept: set[Use] = field(default_factory=set)
    summary: Summary = field(default_factory=Summary)
    refusal: Refusal | None = None


@dataclass
class State:
    targets: dict[Variable, Places] = field(default_factory=dict)
    pairs: frozenset[tuple[Place, Place]] = frozenset()
    spoiled: dict[Place, frozenset[_Cause]] = field(default_factory=dict)
    stale: dict[Variable, At] = field(default_factory=dict)
    doubts: dict[Variable, Places] = field(default_factory=dict)
    """Changes that would have made it stale, if two arguments were one object."""

    def copy(self) -> State:
        return State(
            dict(self.targets), self.pairs, dict(self.spoiled), dict(self.stale), dict(self.doubts)
        )

    def key(self) -> object:
        return self.targets, self.pairs, self.spoiled, self.stale.keys(), self.doubts


_Cause = Use | Stmt
"""What moved a value away, or the statement that changed the other place of its pair."""


def _unite(mine: dict[Any, frozenset[Any]], theirs: dict[Any, frozenset[Any]]) -> None:
    mine.update({key: mine.get(key, frozenset()) | each for key, each in theirs.items()})


def joined(*states: State | None) -> State | None:
    if not (reached := [state for state in states if state]):
        return None
    result = reached[0].copy()
    for state in reached[1:]:
        _unite(result.targets, state.targets)
        _unite(result.spoiled, state.spoiled)
        _unite(result.doubts, state.doubts)
        result.pairs, result.stale = result.pairs | state.pairs, state.stale | result.stale
    return result


def can_refer(type: Type) -> bool:
    return is_mutable(type) or (is_object(type) and not isinstance(type, Union))


def referent(value: Expr, storage: dict[Function, Storage]) -> Expr | None:
    """What a name can refer to in place of `value`: a place, or the constant None."""
    if value.type == kinds.UNKNOWN:
        return None
    if isinstance(value, Convert) and kinds.is_optional(value.type):
        inner = value.args[0]
        if inner.type == kinds.NONE:
            return inner
        return (
            referent(inner, storage)
            if kinds.spelled(inner.type) == kinds.spelled(children(value.type)[0])
            else None
        )
    if isinstance(value, Call):
        return value if storage[value.function].returns_reference else None
    if isinstance(value, Part):
        whole = value.args[0]
        return (
            value
            if value.step == TARGET or (is_object(whole.type) and referent(whole, storage))
            else None
        )
    return (
        value
        if isinstance(value, Name) or (isinstance(value, Const) and isinstance(value.type, String))
        else None
    )
