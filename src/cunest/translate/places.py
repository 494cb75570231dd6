"""Where an object may lie, for aliases.py: a root, and the steps from there."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from cunest.translate.tree import ANY

RESULT = object()
"""The root of what a function returns."""

_MOST_STEPS = 6


@dataclass(frozen=True)
class CallersObject:
    """The root of an argument as the caller has it. What is paired with it came from there."""

    of: object


class Place(NamedTuple):
    """A root is a variable, an expression's new value, or a struct for all that pointers lead to.

    A path that ends with ANY stands for every longer one too.
    """

    root: object
    path: tuple[str, ...]

    def extended(self, steps: tuple[str, ...]) -> Place:
        if not steps or ANY in self.path:
            return self
        path = self.path + steps
        return Place(
            self.root, path if len(path) <= _MOST_STEPS else (*path[: _MOST_STEPS - 1], ANY)
        )


Places = frozenset[Place]
NOWHERE: Places = frozenset()


def under(places: Iterable[Place], step: str) -> Places:
    return frozenset(place.extended((step,) if step else ()) for place in places)


def is_above(first: Place, second: Place) -> bool:
    """Whether the first may be the second, or hold it."""
    if first.root != second.root:
        return False
    for a, b in zip(first.path, second.path, strict=False):
        if ANY in (a, b):
            return True
        if a != b:
            return False
    return len(first.path) <= len(second.path)


def is_over(first: Place, second: Place) -> bool:
    """Whether the first may hold the second."""
    return is_above(first, second) and (len(first.path) < len(second.path) or ANY in second.path)


def overlap(first: Place, second: Place) -> bool:
    return is_above(first, second) or is_above(second, first)


def rest_of(inner: Place, outer: Place) -> tuple[str, ...]:
    """The steps from `outer` to `inner`, or none if that is not under it."""
    if not is_over(outer, inner):
        return ()
    return (ANY,) if ANY in outer.path else inner.path[len(outer.path) :] or (ANY,)
