"""A map that grows from nothing, beside a table whose size was chosen beforehand.

    python benchmarks/maps.py [--operations 16777216] [--entries 1000000]

Keys and values have 64 bits, and an add inserts its key or adds 1. The presized table ends half
full, and clearing it is not timed. Every count is checked against NumPy's.
"""

import argparse
import functools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from kernel_time import kernel_ms, wall_ms, warm_median
from numpy.typing import NDArray

import cunest as cn
from cunest.devices.select import get_device

Counts = dict[cn.u64, cn.u64]
Hint = Literal["nest.reserve", "no reserve", "map.reserve"]

THREES = """
__global__ void threes(cunest::vector<cunest::map<int, int>>& maps) {
    const size_t i = thread_index();
    for (int key = 0; key < 3 && i < maps.size(); ++key) maps[i][key] = i;
}"""


@functools.cache
def kernels() -> Any:
    return cn.Module((Path(__file__).parent / "kernels" / "maps.cu").read_text() + THREES).kernels


class Work:
    """Operation i has the key `(ids[i] + 1) * factor`, which differs for each id."""

    def __init__(self, ids: NDArray[np.int64], factor: int = 0xD1342543DE82EF95) -> None:
        tallies = np.bincount(ids)
        self.count, self.distinct = len(ids), np.count_nonzero(tallies)
        self._expected = tallies[ids]
        self._keys = cn.to_device((ids.astype(np.uint64) + np.uint64(1)) * np.uint64(factor))
        self._found = cn.zeros(cn.u64, (self.count,))
        self.find_ms = self.live = self.reserved = 0.0

    def presized(self, timer: Callable[[Callable[[], object]], float] = kernel_ms) -> float:
        mask = (1 << int(2 * self.distinct - 1).bit_length()) - 1
        with cn.zeros(cn.u64, (2 * mask + 2,)) as pairs:
            add = kernels().add_presized.forall(self.count)
            elapsed = timer(lambda: add(pairs, mask, self._keys, self.count))
            self._find(kernels().find_presized, pairs, mask)
        return elapsed

    def growing(self, hint: Hint = "nest.reserve") -> float:
        with cn.zeros(Counts) as counts:
            if hint != "no reserve":
                counts.reserve(80 * int(self.distinct) + (8 << 20))
            if hint == "map.reserve":
                kernels().reserve[1, 1](counts, self.distinct)
            add = kernels().add.forall(self.count)
            timer = wall_ms if hint == "no reserve" else kernel_ms
            elapsed = timer(lambda: add(counts, self._keys, self.count))
            assert len(counts.root) == self.distinct
            stats, pairs = counts.stats(), 16 * self.distinct
            self.live, self.reserved = stats.live_bytes / pairs, stats.reserved_bytes / pairs
            self._find(kernels().find, counts)
        return elapsed

    def _find(self, kernel: Any, *table: object) -> None:
        self._found.root[:] = np.zeros(self.count, np.uint64)
        find = kernel.forall(self.count)
        self.find_ms = kernel_ms(lambda: find(*table, self._keys, self._found, self.count))
        assert np.array_equal(self._found.to_host(), self._expected)


def show(name: str, ours: float, theirs: float, baseline: str = "presized") -> None:
    print(f"  {name:<34}{ours:>9.2f} ms{ours / theirs:>7.2f} times {baseline} ({theirs:.2f})")


def compare(name: str, work: Work) -> float:
    print(f"{name}: {work.count:,} operations, {work.distinct:,} keys", flush=True)
    theirs, their_find = warm_median(work.presized, 3), work.find_ms
    show("add, after nest.reserve", ours := warm_median(work.growing, 3), theirs)
    show("find", work.find_ms, their_find)
    show("add, after map.reserve", warm_median(lambda: work.growing("map.reserve"), 3), theirs)
    show(
        "add, no reserve, by the wall clock",
        warm_median(lambda: work.growing("no reserve"), 3),
        warm_median(lambda: work.presized(wall_ms), 3),
    )
    print(f"  memory: {work.live:.2f} times the pairs' bytes live, {work.reserved:.2f} reserved")
    return ours


def small_maps(count: int) -> None:
    expected = [dict.fromkeys(range(3), i) for i in range(count)]
    type = dict[cn.i32, cn.i32]
    with cn.zeros(type, count) as filled, cn.to_device(expected, list[type]) as uploaded:
        kernels().threes.forall(count)(filled)
        for name, nest in {"filled by a kernel": filled, "uploaded": uploaded}.items():
            assert nest.to_host() == expected
            mib = nest.stats().reserved_bytes / 2**20
            print(f"{count:,} maps of three i32 pairs, {name}: {mib:.0f} MiB reserved")
        cn.trim()
        print(f"  the first, after cn.trim(): {filled.stats().reserved_bytes / 2**20:.0f} MiB")


def transfers(count: int) -> None:
    value = {
        key: at
        for at, key in enumerate(np.random.default_rng(0).integers(2**60, size=count).tolist())
    }
    stored = pickle.dumps(value)

    def median(work: Callable[[], object]) -> float:
        return warm_median(lambda: wall_ms(work))

    print(f"A dict of {len(value):,} ints")
    dumps = median(lambda: pickle.dumps(value))
    show("up", median(lambda: cn.to_device(value, dict[int, int])), dumps, "pickle.dumps")
    show("up, with no type given", median(lambda: cn.to_device(value)), dumps, "pickle.dumps")
    with cn.to_device(value) as nest:
        assert nest.to_host() == value
        show("down", median(nest.to_host), median(lambda: pickle.loads(stored)), "pickle.loads")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--operations", type=int, default=1 << 24)
    parser.add_argument("--entries", type=int, default=10**6, help="of the dict, and small maps")
    args = parser.parse_args()
    print(get_device(None).name)
    count, random = args.operations, np.random.default_rng(0)
    ids = np.arange(count)
    usual = compare("Distinct keys", Work(ids))
    compare("Few keys", Work(random.integers(max(1, count >> 8), size=count)))
    print("Other keys, after nest.reserve")
    others: dict[str, Callable[[], Work]] = {
        "sequential": lambda: Work(ids, 1),
        "multiples of 2^40": lambda: Work(ids % (2**24 - 1), 2**40),
        "one hot key": lambda: Work(ids * 0),
    }
    for name, make in others.items():
        work = make()
        show(name, ours := warm_median(work.growing, 3), usual, "distinct keys")
        show("", ours, warm_median(work.presized, 3))
    show("a tenth as many", warm_median(Work(ids[: count // 10]).growing, 3), usual, "all")
    small_maps(args.entries)
    transfers(args.entries)


if __name__ == "__main__":
    main()
