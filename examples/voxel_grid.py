"""Thin a point cloud to one point for each occupied voxel: the mean of the points in it.

    python examples/voxel_grid.py [POINTS.npy] [--size 0.05] [--output THINNED.npy]

The file holds an N x 3 array. Without one, the points are random. Nobody knows beforehand how many
voxels are occupied, or how far the cloud reaches, so they are a dict. NumPy checks the result.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import cunest as cn


@dataclass
class Voxel:
    total: tuple[float, float, float]
    count: cn.i32


SOURCE = """
__global__ void gather(cunest::map<int[3], Voxel>& voxels, const float3* points, int n,
                       double size) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float3 p = points[i];
    Voxel& voxel = voxels[{int(floor(p.x / size)), int(floor(p.y / size)), int(floor(p.z / size))}];
    atomicAdd(&voxel.total[0], double(p.x));
    atomicAdd(&voxel.total[1], double(p.y));
    atomicAdd(&voxel.total[2], double(p.z));
    atomicAdd(&voxel.count, 1);
}
"""


def thinned(points: NDArray[np.float32], size: float) -> NDArray[np.float64]:
    """In the order of the voxels' coordinates."""
    gather = cn.Module(SOURCE, types=[Voxel]).kernels.gather.forall(len(points))
    with (
        cn.zeros(dict[tuple[cn.i32, cn.i32, cn.i32], Voxel]) as grid,
        cn.to_device(points) as cloud,
    ):
        gather(grid, cloud, len(points), size)
        voxels = [voxel for _, voxel in sorted(grid.to_host().items())]
    return np.array([np.divide(voxel.total, voxel.count) for voxel in voxels])


def thinned_by_numpy(points: NDArray[np.float32], size: float) -> NDArray[np.float64]:
    cells = np.floor(points.astype(np.float64) / size).astype(np.int64)
    _, voxel, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(voxel.ravel(), axis) / counts for axis in points.T], axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--size", type=float, default=0.05, help="of a voxel's edge")
    parser.add_argument("--output", type=Path)
    args = parser.parse_args()
    given = np.load(args.file) if args.file else np.random.default_rng(0).normal(0, 0.3, (10**5, 3))
    points = np.ascontiguousarray(given, np.float32)
    if points.shape[1:] != (3,) or not len(points) or not np.isfinite(points).all():
        sys.exit(f"{args.file}: expected N x 3 finite coordinates, got the shape {points.shape}")
    if not args.size > (least := float(np.abs(points).max()) / 2**31):
        sys.exit(f"--size must be over {least:g}, so that a voxel's coordinates fit 32 bits")

    means = thinned(points, args.size)

    print(f"{len(points):,} points in {len(means):,} voxels, on {cn.backend()}")
    expected = thinned_by_numpy(points, args.size)
    if means.shape != expected.shape or not np.allclose(means, expected, 1e-9, 1e-9):
        sys.exit("The means differ from NumPy's.")
    print("The means agree with NumPy's.")
    if args.output:
        np.save(args.output, means)


if __name__ == "__main__":
    main()
