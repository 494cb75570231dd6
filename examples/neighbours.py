"""List each point's neighbours within a radius, with PyTorch tensors in and out.

    python examples/neighbours.py [POINTS.npy] [--radius 0.05]

The file holds an N x 3 array. Without one, the points are random. One pass fills lists whose
lengths nobody knows beforehand; SciPy's k-d tree checks them.
"""

import argparse
import sys
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import cKDTree

import cunest as cn

Points = Annotated[NDArray[np.float32], cn.ndim(2)]


def first_from(keys: NDArray[np.int64], key: int) -> int:
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


def point_at(points: Points, i: int) -> tuple[float, float, float]:
    return float(points[i, 0]), float(points[i, 1]), float(points[i, 2])


@cn.kernel
def find_neighbours(
    lists: list[list[cn.i32]],
    points: Points,
    keys: NDArray[np.int64],
    ids: NDArray[np.int32],
    side: int,
    radius: float,
) -> None:
    i = cn.index()
    x, y, z = point_at(points, i)
    found = lists[ids[i]]
    for run in range(9):  # the 27 cells around a point are nine runs of three
        middle = keys[i] + ((run // 3 - 1) * side + run % 3 - 1) * side
        for j in range(first_from(keys, middle - 1), first_from(keys, middle + 2)):
            a, b, c = point_at(points, j)
            if (a - x) ** 2 + (b - y) ** 2 + (c - z) ** 2 <= radius * radius and j != i:
                found.append(ids[j])


class Grid(NamedTuple):
    """Points in their cells' order. A cell is a cube a little wider than the radius."""

    points: torch.Tensor
    keys: torch.Tensor
    ids: torch.Tensor
    side: int
    radius: float


def grid_of(points: torch.Tensor, radius: float) -> Grid:
    offsets = points.double() - points.amin(0)
    # Keys must fit 63 bits, so a huge scene gets wider cells.
    width = max(radius * 1.001, float(offsets.max()) / 2**20, 1e-30)
    cells = (offsets / width).long() + 1
    side = int(cells.max()) + 2
    keys, ids = ((cells[:, 0] * side + cells[:, 1]) * side + cells[:, 2]).sort()
    return Grid(points[ids].contiguous(), keys, ids.int(), side, radius)


def neighbours(points: torch.Tensor, radius: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Point i has the neighbours `ids[offsets[i] : offsets[i + 1]]`."""
    with cn.zeros(NDArray[np.int32], len(points)) as lists:
        find_neighbours.forall(len(points))(lists, *grid_of(points, radius))
        offsets, ids = lists.root.flatten()
    return torch.from_dlpack(offsets), torch.from_dlpack(ids)


def agrees_with_scipy(
    points: NDArray[np.float32], radius: float, offsets: torch.Tensor, ids: torch.Tensor
) -> bool:
    """Compare the length of every list, and the members of a thousand."""
    tree, starts = cKDTree(points), offsets.cpu().numpy()
    lengths = tree.query_ball_point(points, radius, return_length=True, workers=-1) - 1
    return np.array_equal(np.diff(starts), lengths) and all(
        sorted([i, *ids[starts[i] : starts[i + 1]].tolist()])
        == sorted(tree.query_ball_point(points[i], radius))
        for i in range(0, len(points), len(points) // 1000 + 1)
    )


def load(path: Path | None) -> NDArray[np.float32]:
    if path is None:
        return np.random.default_rng(0).normal(0, 0.3, (20_000, 3)).astype(np.float32)
    points: NDArray[np.float32] = np.load(path).astype(np.float32)
    if points.shape[1:] != (3,) or not len(points) or not np.isfinite(points).all():
        sys.exit(f"{path}: expected N x 3 finite coordinates, got an array of shape {points.shape}")
    return points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--radius", type=float, default=0.05)
    args = parser.parse_args()
    points, radius = load(args.file), float(np.float32(args.radius))

    offsets, ids = neighbours(torch.from_numpy(points).to(cn.backend()), radius)

    longest = int(offsets.diff().max())
    print(
        f"{len(points):,} points, {len(ids):,} pairs, longest list {longest:,}, on {cn.backend()}"
    )
    if not agrees_with_scipy(points, radius, offsets, ids):
        sys.exit("The lists differ from SciPy's.")
    print("The lists agree with SciPy's.")


if __name__ == "__main__":
    main()
