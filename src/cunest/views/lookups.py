"""Addresses that launches need. They are remembered, so a loop of launches waits once at most."""

from collections.abc import Callable
from typing import Any, TypeVar

from cunest import _native
from cunest._native import Moves
from cunest.errors import ArgumentError
from cunest.views.access import Part, address_of, describe, elements_of, path_of, place_of
from cunest.views.index import ROOT

T = TypeVar("T")


def remembered(part: Part, find: Callable[[Any], T], stream: int = 0) -> T:
    """`find(part)`, which reads the device and so waits, unless nothing can have moved it since.

    `stream` is the launch's.
    """
    nest, path, graph = describe(part)[0], path_of(part), _native.recording()
    if find is address_of and place_of(part).fixed is not None:
        return find(part)
    key = ROOT if path == () and find is elements_of else (find, *(path or ()))
    moving = {Moves.ALL} if key is ROOT else {Moves.ALL, Moves.ITEMS}
    # A graph's replays, which the host does not see, may move it at any time.
    unseen = nest.moved_by_replays in moving
    if (unseen and (graph or nest.device.is_capturing(stream))) or (
        graph and graph.moves_in(nest) in moving
    ):
        raise ArgumentError(
            "may be moved by an earlier kernel of the graph, so its address cannot be recorded; "
            "pass the nest or a field of its root, to a parameter that is a reference"
        )
    found: T | None = None if unseen or path is None else nest.known.get(key)
    if unseen:
        found = find(part)
    elif found is None:
        with _native.Lookup(), nest.settled():
            found = find(part)
            if path is not None:
                nest.known[key] = found
    if graph:
        graph.lookups.append((part, find, found))
    return found
