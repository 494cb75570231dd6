"""What the nodes of a directed graph reach, and which of them reach themselves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def closure(start: Iterable[T], successors: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Each of `start` and all that they lead to, once, breadth first."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for node in found:
        yield node
        for other in successors(node):
            if other not in seen:
                seen.add(other)
                found.append(other)


def on_cycles(count: int, successors: Callable[[int], Iterable[int]]) -> set[int]:
    """Of the nodes 0 to `count - 1`. This is Tarjan's algorithm, with a stack of its own."""
    cyclic: set[int] = set()
    unplaced: list[int] = []
    # The lowest position in `unplaced` that a node reaches, or `count` once it has left.
    lowest: dict[int, int] = {}
    # The start stands for a node that leads to all the others.
    path: list[tuple[int, int, Iterator[int]]] = [(-1, -1, iter(range(count)))]
    lowest[-1] = -2
    while path:
        node, position, rest = path[-1]
        for other in rest:
            if other not in lowest:
                lowest[other] = len(unplaced)
                path.append((other, len(unplaced), iter(successors(other))))
                unplaced.append(other)
                break
            if other == node:
                cyclic.add(node)
            lowest[node] = min(lowest[node], lowest[other])
        else:
            path.pop()
            if lowest[node] == position:
                component = unplaced[position:]
                del unplaced[position:]
                lowest |= dict.fromkeys(component, count)
                cyclic.update(component if len(component) > 1 else ())
            elif path:
                lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
    return cyclic
