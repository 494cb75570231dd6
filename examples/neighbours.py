"""List each point's neighbours within a radius, with PyTorch tensors in and out.

    python examples/neighbours.py [POINTS.npy] [--radius 0.05]

The file holds an N x 3 array. Without one, the points are random. One pass fills lists whose
lengths nobody knows beforehand; SciPy's k-d tree checks them.
"""

import argparse
import functools
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import cKDTree

import cunest as cn

SOURCE = """
// Points in the order of their cells' keys. The cells are cubes a little wider than the radius.
struct Grid {
    const float* points;
    const long long* keys;
    const int* ids;
    int size;
    long long side;
    double radius;

    __device__ int first_from(long long key) const {
        int low = 0;
        for (int high = size; low < high;) {
            int middle = low + (high - low) / 2;
            if (keys[middle] < key) low = middle + 1; else high = middle;
        }
        return low;
    }

    // The 27 cells around a point are nine runs of three.
    template <class Visit>
    __device__ void for_each_neighbour(int i, Visit visit) const {
        double x = points[3 * i], y = points[3 * i + 1], z = points[3 * i + 2];
        for (int run = 0; run < 9; ++run) {
            long long middle = keys[i] + ((run / 3 - 1) * side + run % 3 - 1) * side;
            for (int j = first_from(middle - 1), end = first_from(middle + 2); j < end; ++j) {
                const float* other = points + 3 * j;
                double dx = other[0] - x, dy = other[1] - y, dz = other[2] - z;
                if (dx * dx + dy * dy + dz * dz <= radius * radius && j != i) visit(ids[j]);
            }
        }
    }
};

__global__ void find_neighbours(cunest::vector<cunest::vector<int>>& lists, Grid grid) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= grid.size) return;
    grid.for_each_neighbour(i, [&](int id) { lists[grid.ids[i]].push_back(id); });
}
"""


class Grid(NamedTuple):
    points: torch.Tensor
    keys: torch.Tensor
    ids: torch.Tensor
    size: int
    side: int
    radius: float


def grid_of(points: torch.Tensor, radius: float) -> Grid:
    offsets = points.double() - points.amin(0)
    # Keys must fit 63 bits, so a huge scene gets wider cells.
    width = max(radius * 1.001, float(offsets.max()) / 2**20, 1e-30)
    cells = (offsets / width).long() + 1
    side = int(cells.max()) + 2
    keys, ids = ((cells[:, 0] * side + cells[:, 1]) * side + cells[:, 2]).sort()
    return Grid(points[ids].contiguous(), keys, ids.int(), len(points), side, radius)


@functools.cache
def module() -> cn.Module:
    return cn.Module(SOURCE)


def neighbours(points: torch.Tensor, radius: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Point i has the neighbours `ids[offsets[i] : offsets[i + 1]]`."""
    grid = module().structs.Grid(*grid_of(points, radius))
    with cn.zeros(NDArray[np.int32], len(points)) as lists:
        module().kernels.find_neighbours.forall(len(points))(lists, grid)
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
