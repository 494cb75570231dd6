"""Plain `push_back` in a loop, beside counting, scanning and filling by hand.

    python benchmarks/plain_kernels.py [--points FILE.npy] [--scale 1]

It needs PyTorch and SciPy. The kernel is the C++ form of examples/neighbours.py. Times are by
the wall clock, from making the output until it is full, and every result is checked.
"""

import argparse
import math
import sys
import time
from pathlib import Path

import numpy as np
import torch
from kernel_time import warm_median
from numpy.typing import NDArray

import cunest as cn

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "examples"))

import neighbours  # noqa: E402

DEVICE = cn.backend()
SOURCE = "".join((HERE / "kernels" / f"neighbours{end}.cu").read_text() for end in ("", "_by_hand"))
REPEATS = 9


def uniform_points(count: int, each: int = 64) -> tuple[NDArray[np.float32], float]:
    """Points in a cube, and the radius that gives those away from its faces `each` neighbours."""
    points = np.random.default_rng(0).random((count, 3), np.float32)
    return points, (each / count * 3 / (4 * math.pi)) ** (1 / 3)


def synchronize() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def compare(name: str, module: cn.Module, points: NDArray[np.float32], radius: float) -> None:
    radius, n = float(np.float32(radius)), len(points)
    grid = module.structs.Grid(*neighbours.grid_of(torch.from_numpy(points).to(DEVICE), radius), n)
    find, count, fill = (module.kernels[k].forall(n) for k in ("find_neighbours", "count", "fill"))

    def two_passes() -> tuple[torch.Tensor, torch.Tensor]:
        counts = torch.zeros(n + 1, dtype=torch.int64, device=DEVICE)
        count(counts, grid)
        offsets = counts.cumsum(0)
        ids = torch.empty(int(offsets[-1]), dtype=torch.int32, device=DEVICE)
        fill(ids, offsets, grid)
        synchronize()
        return offsets, ids

    expected, stats = two_passes(), []
    assert neighbours.agrees_with_scipy(points, radius, *expected)

    def by_hand() -> float:
        synchronize()
        start = time.perf_counter()
        found = two_passes()
        seconds = time.perf_counter() - start
        assert all(map(torch.equal, found, expected))
        return seconds * 1e3

    def pushing() -> float:
        cn.synchronize()
        synchronize()
        start = time.perf_counter()
        with cn.zeros(NDArray[np.int32], n) as lists:
            find(lists, grid)
            lists.synchronize()
            seconds = time.perf_counter() - start
            stats.append(lists.stats())
            assert all(map(torch.equal, map(torch.from_dlpack, lists.root.flatten()), expected))
        return seconds * 1e3

    theirs, ours = warm_median(by_hand, REPEATS), warm_median(pushing, REPEATS)
    most = max(stats, key=lambda each: each.reserved_bytes)
    print(f"{name}: {n:,} points, {len(expected[1]):,} pairs")
    print(f"  {'count, scan, fill':<20}{theirs:>10,.2f} ms")
    print(f"  {'push_back':<20}{ours:>10,.2f} ms{ours / theirs:>8.2f} times that")
    print(
        f"  {expected[1].nbytes / 2**20:,.0f} MiB of ids, {most.live_bytes / 2**20:,.0f} live, "
        f"at most {most.reserved_bytes / 2**20:,.0f} reserved",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=Path, help="the default is random points")
    parser.add_argument("--scale", type=float, default=1, help="of the uniform points")
    args = parser.parse_args()
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU back end")
    module = cn.Module(SOURCE)
    compare("Long lists", module, neighbours.load(args.points), 0.05)
    compare("Short lists", module, *uniform_points(int(1_000_000 * args.scale)))


if __name__ == "__main__":
    main()
