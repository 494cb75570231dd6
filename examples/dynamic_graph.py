"""Insert and delete a graph's edges in place, in batches, and then search it breadth first.

    python examples/dynamic_graph.py [EDGES.txt] [--batches 10]

The file has a `source target` pair of vertex numbers on each line; `#` starts a comment. Without
one, the graph is random. Each batch changes 0.1% of the edges. Python's sets check the result.
"""

import argparse
import sys
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

import cunest as cn

Edges = Annotated[NDArray[np.int32], cn.ndim(2)]


@dataclass
class Batch:
    """The first `deletions` of the edges go, and then the others are inserted where missing."""

    edges: Edges
    deletions: cn.i32
    next: NDArray[np.int32]


@cn.kernel
def chain_changes(batch: Batch, chains: NDArray[np.int32]) -> None:
    """A list serves one thread at a time, so the changes to each vertex are first put in a chain.

    Links count from 1, and `chains` is all zeros between batches.
    """
    i = cn.index()
    batch.next[i] = cn.atomic_exchange(chains, batch.edges[i, 0], i + 1)


@cn.kernel
def apply_changes(graph: list[list[cn.i32]], batch: Batch, chains: NDArray[np.int32]) -> None:
    """The thread of each chain's last change applies the whole chain."""
    i = cn.index()
    if batch.next[i]:
        return
    source = batch.edges[i, 0]
    targets, first = graph[source], chains[source]
    chains[source] = 0
    for deleting in (True, False):
        link = first
        while link:
            target = batch.edges[link - 1, 1]
            if deleting and link <= batch.deletions and target in targets:
                targets[targets.index(target)] = targets[-1]
                targets.pop()
            elif not deleting and link > batch.deletions and target not in targets:
                targets.append(target)
            link = batch.next[link - 1]


@cn.kernel
def advance(
    reached: cn.Bag[cn.i32],
    frontier: cn.Bag[cn.i32],
    graph: list[list[cn.i32]],
    depths: NDArray[np.int32],
    depth: int,
) -> None:
    for target in graph[frontier[cn.index()]]:
        if cn.atomic_cas(depths, target, -1, depth) == -1:
            reached.append(target)


def compressed_rows(edges: Edges, vertices: int) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    keys = np.unique(edges[:, 0].astype(np.int64) * vertices + edges[:, 1])
    offsets = np.searchsorted(keys, np.arange(vertices + 1) * vertices)
    return offsets.astype(np.int64), (keys % vertices).astype(np.int32)


class Graph:
    """Each vertex has a row of targets, which grows when it needs to."""

    def __init__(self, edges: Edges, vertices: int) -> None:
        self.vertices = vertices
        self.targets = cn.from_offsets(*compressed_rows(edges, vertices))
        self.chains = cn.zeros(cn.i32, vertices)

    def change(self, batch: Batch) -> None:
        count = len(batch.edges)
        with cn.to_device(batch) as changes:
            chain_changes.forall(count)(changes, self.chains)
            apply_changes.forall(count)(self.targets, changes, self.chains)

    def depths_from(self, start: int) -> NDArray[np.int32]:
        """The number of edges to each vertex, or -1 if there is no path."""
        with cn.to_device(np.full(self.vertices, -1, np.int32)) as depths:
            depths.root[start] = depth = 0
            frontier = cn.to_device([start], cn.Bag[cn.i32])
            while count := len(frontier.root):
                depth += 1
                reached = cn.zeros(cn.Bag[cn.i32])
                advance.forall(count)(reached, frontier, self.targets, depths, depth)
                frontier = reached
            return depths.to_host()


def random_batch(edges: Edges, vertices: int, rng: np.random.Generator) -> Batch:
    half = max(1, len(edges) // 2000)
    old = edges[rng.integers(len(edges), size=half)]
    new = rng.integers(vertices, size=(half, 2), dtype=np.int32)
    return Batch(np.concatenate([old, new]), half, np.zeros(2 * half, np.int32))


def depths_in_python(targets: list[set[int]], start: int) -> list[int]:
    depths = [-1] * len(targets)
    depths[start] = 0
    queue = deque([start])
    while queue:
        source = queue.popleft()
        for target in targets[source]:
            if depths[target] < 0:
                depths[target] = depths[source] + 1
                queue.append(target)
    return depths


def load(path: Path | None) -> Edges:
    if path is None:
        return np.random.default_rng(0).integers(20_000, size=(200_000, 2), dtype=np.int32)
    edges = np.loadtxt(path, np.int32, usecols=(0, 1), ndmin=2, encoding="utf-8-sig")
    if not len(edges) or edges.min() < 0:
        sys.exit(f"{path}: expected at least one edge, and no negative vertex numbers")
    return edges


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--batches", type=int, default=10)
    args = parser.parse_args()
    edges = load(args.file)
    vertices, start = int(edges.max()) + 1, int(edges[0, 0])
    rng = np.random.default_rng(1)
    batches = [random_batch(edges, vertices, rng) for _ in range(args.batches)]

    graph = Graph(edges, vertices)
    for batch in batches:
        graph.change(batch)
    depths = graph.depths_from(start)

    expected: list[set[int]] = [set() for _ in range(vertices)]
    for source, target in edges.tolist():
        expected[source].add(target)
    for batch in batches:
        for i, (source, target) in enumerate(batch.edges.tolist()):
            (expected[source].discard if i < batch.deletions else expected[source].add)(target)
    rows = [sorted(row.tolist()) for row in graph.targets.to_host()]
    print(f"{vertices:,} vertices, {sum(map(len, rows)):,} edges after {len(batches)} batches")
    print(f"{(depths >= 0).sum():,} reached from {start}, {depths.max()} deep, on {cn.backend()}")
    if rows != list(map(sorted, expected)) or depths.tolist() != depths_in_python(expected, start):
        sys.exit("The graph or its depths differ from Python's.")
    print("The graph and its depths agree with Python's.")


if __name__ == "__main__":
    main()
