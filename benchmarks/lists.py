"""remove_if and absorb, beside boolean indexing and concatenation of the same bytes.

    python benchmarks/lists.py [--items N]

Half of the items are dropped, at random. Times are by the wall clock until the device is idle, as
warm medians, and every result is checked. The baseline is PyTorch on a GPU and NumPy on the CPU. It
is given its mask ready-made, and each struct as a row of the widest integers that fit.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import make_dataclass
from pathlib import Path
from typing import Any

import numpy as np

import cunest as cn

ON_GPU = cn.backend() == "cuda"
if ON_GPU:
    import torch

KERNELS = Path(__file__).parent / "kernels" / "lists.cu"
REPEATS = 11 if ON_GPU else 1


def median_time(call: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    times = []
    for _ in range(2 + REPEATS):
        before()
        wait()
        start = time.perf_counter()
        call()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def wait() -> None:
    torch.cuda.synchronize() if ON_GPU else cn.synchronize()


def for_baseline(array: np.ndarray) -> Any:
    return torch.from_numpy(array).cuda() if ON_GPU else array


def report(name: str, seconds: float, baseline: float) -> None:
    print(
        f"  {name:<34}{seconds * 1e6:>12,.0f} µs{baseline * 1e6:>12,.0f} µs"
        f"{seconds / baseline:>8.2f}",
        flush=True,
    )


def bench(count: int, nbytes: int) -> None:
    """The struct is a bool and bytes, so that it has no padding to compare."""
    item = make_dataclass("Item", [("dead", bool), ("rest", tuple[(cn.u8,) * (nbytes - 1)])])
    world = make_dataclass("World", [("items", list[item]), ("born", cn.Bag[item])])
    kernels = cn.Module(KERNELS, types=[world]).kernels

    rng = np.random.default_rng(0)
    rows = rng.integers(0, 256, (count, nbytes), np.uint8)
    rows[:, 0] = rng.permutation(count) % 2
    words = for_baseline(rows.view(f"i{min(nbytes & -nbytes, 8)}"))
    stays = for_baseline(rows[:, 0] == 0)
    half = count // 2

    with cn.zeros(world) as nest, cn.to_device(rows.ravel()) as source:
        items, born = nest.root.items, nest.root.born

        def contents() -> np.ndarray:
            length = len(items) + len(born)
            with cn.zeros(cn.u8, length * nbytes) as out:
                kernels.store.forall(length)(nest, out)
                return np.asarray(out).reshape(length, nbytes)

        def fill(listed: int, bagged: int = 0, capacity: int = 0) -> None:
            nest.root.items = []
            items.resize(max(listed, capacity))
            items.resize(listed)
            kernels.load.forall(listed)(nest, source)
            kernels.bear.forall(bagged)(nest, source, bagged)

        print(f"{count:,} structs of {nbytes} bytes")
        seconds = median_time(lambda: items.remove_if("dead"), lambda: fill(count))
        assert np.array_equal(contents(), rows[rows[:, 0] == 0])
        report("remove_if of half", seconds, median_time(lambda: words[stays]))

        join = torch.cat if ON_GPU else np.concatenate
        baseline = median_time(lambda: join([words[:half], words[:half]]))
        for name, capacity in (("absorb of half, with room", count), ("the same, growing", 0)):
            seconds = median_time(
                lambda: items.absorb(born), lambda c=capacity: fill(half, half, c)
            )
            fill(half, half, capacity)
            expected = contents()
            items.absorb(born)
            assert len(born) == 0
            assert np.array_equal(contents(), expected)
            report(name, seconds, baseline)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=10_000_000 if ON_GPU else 20_000)
    count = parser.parse_args().items
    where, baseline = (torch.cuda.get_device_name(), "PyTorch") if ON_GPU else ("CPU", "NumPy")
    print(f"{where:<36}{'cunest':>15}{baseline:>15}{'ratio':>8}")
    for nbytes in (16, 28, 32, 40, 128):
        bench(count, nbytes)
    bench(count // 500, 32)


if __name__ == "__main__":
    main()
