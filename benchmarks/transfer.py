"""Uploads and downloads, beside flattening by hand, pickle and plain copies in the same run.

    python benchmarks/transfer.py [--scale 0.1] [rows tree arrays small scaling memory image]

Each time is the median of several warm runs, and lasts until the device has the data. The hand-made
forms copy into device memory that is already allocated. Every result is checked outside the timing.
"""

from __future__ import annotations

import argparse
import ctypes
import gc
import itertools
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import cunest as cn
from cunest.devices.select import get_device
from cunest.views.access import elements_of


@dataclass
class Row:
    id: int
    weight: float
    samples: NDArray[np.float32]


@dataclass
class Node:
    key: int
    weight: float
    left: Node | None
    right: Node | None


@dataclass(slots=True)
class SlotNode:
    key: int
    weight: float
    left: SlotNode | None
    right: SlotNode | None


def make_rows(count: int) -> list[Row]:
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 65, count).tolist()
    return [Row(i, i / 2, np.full(n, i, np.float32)) for i, n in enumerate(lengths)]


def make_tree(cls: type, low: int, high: int) -> Any:
    if low == high:
        return None
    key = (low + high) // 2
    return cls(key, key / 2, make_tree(cls, low, key), make_tree(cls, key + 1, high))


def seconds(call: Callable[[], object], runs: int = 5, warm: bool = True) -> float:
    """Each result is dropped outside the timing."""
    times = []
    for _ in range(runs + warm):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times[warm:])


def upload(value: object, type: object = None) -> Any:
    nest = cn.to_device(value, type)
    nest.synchronize()
    return nest


def report(name: str, ours: float, rival: str = "", theirs: float = 0) -> None:
    beside = f"   {rival} {theirs * 1e3:.1f} ms, {theirs / ours:.1f} times as long" if rival else ""
    print(f"{name:28}{ours * 1e3:9.3f} ms{beside}", flush=True)


class Scratch:
    """Device memory for the hand-made forms, which copy from and to ordinary NumPy arrays."""

    def __init__(self, nbytes: int) -> None:
        self.nest = cn.zeros(cn.u8, nbytes)
        self.address = elements_of(self.nest.root).address
        self.device = get_device()

    def copy(self, arrays: list[NDArray[Any]], up: bool) -> None:
        device, address = self.device, self.address
        for array in arrays:
            ends = (address, array.ctypes.data) if up else (array.ctypes.data, address)
            if device.is_gpu:
                from driver import cu

                cu.cuMemcpyAsync(*ends, array.nbytes, device.own_stream)
            else:
                ctypes.memmove(*ends, array.nbytes)
            address += array.nbytes
        device.synchronize(device.own_stream)


def rows(scale: float) -> None:
    count = int(100_000 * scale)
    data, scratch = make_rows(count), Scratch(count * 300)

    def flatten() -> list[NDArray[Any]]:
        offsets = np.zeros(count + 1, np.int64)
        np.cumsum(np.fromiter((len(row.samples) for row in data), np.int64, count), out=offsets[1:])
        columns = [
            np.fromiter((row.id for row in data), np.int64, count),
            np.fromiter((row.weight for row in data), np.float64, count),
            offsets,
            np.concatenate([row.samples for row in data]),
        ]
        scratch.copy(columns, up=True)
        return columns

    def rebuild() -> list[Row]:
        ids, weights, offsets, values = columns = [np.empty_like(column) for column in flat]
        scratch.copy(columns, up=False)
        bounds = itertools.pairwise(offsets.tolist())
        triples = zip(ids.tolist(), weights.tolist(), bounds, strict=True)
        return [Row(id, weight, values[start:end]) for id, weight, (start, end) in triples]

    flat = flatten()
    report("rows up", seconds(lambda: upload(data), 9), "by hand", seconds(flatten))
    with upload(data) as nest:
        report("rows down", seconds(nest.to_host, 9), "by hand", seconds(rebuild))
        for back in (nest.to_host(), rebuild()):
            assert [(a.id, a.weight) for a in back] == [(a.id, a.weight) for a in data]
            assert [a.samples.tobytes() for a in back] == [a.samples.tobytes() for a in data]
    nests = [upload(data) for _ in range(6)]
    report("rows close", seconds(lambda: nests.pop().close()))


def tree(scale: float) -> None:
    count = int(1_000_000 * scale)
    scratch = Scratch(count * 24)

    def flatten(root: Any) -> None:
        nodes, lefts, rights = [root], [], []
        for node in nodes:
            for child, indices in ((node.left, lefts), (node.right, rights)):
                if child is None:
                    indices.append(-1)
                else:
                    indices.append(len(nodes))
                    nodes.append(child)
        keys = np.fromiter((node.key for node in nodes), np.int64, count)
        weights = np.fromiter((node.weight for node in nodes), np.float64, count)
        scratch.copy([keys, weights, np.array(lefts, "i4"), np.array(rights, "i4")], up=True)

    def measure(name: str, root: Any) -> None:
        by_hand = seconds(lambda: flatten(root), 3, warm=False)
        report(f"{name} up", seconds(lambda: upload(root)), "by hand", by_hand)
        pickled = pickle.dumps(root, 5)
        loads = seconds(lambda: pickle.loads(pickled), 1, warm=False)
        with upload(root) as nest:
            report(f"{name} down", seconds(nest.to_host, 3), "pickle.loads", loads)
            assert nest.to_host() == root

    measure("tree", make_tree(Node, 0, count))
    measure("tree with slots", make_tree(SlotNode, 0, count))


def arrays(scale: float) -> None:
    data = [np.full(4 << 20, i, np.float32) for i in range(max(2, int(64 * scale)))]
    nbytes = sum(array.nbytes for array in data)
    scratch = Scratch(nbytes)
    up, plain_up = seconds(lambda: upload(data)), seconds(lambda: scratch.copy(data, True), 3)
    with upload(data) as nest:
        down = seconds(nest.to_host, 3)
        cn.trim()
        first = seconds(nest.to_host, 1, warm=False)
        assert all(np.array_equal(a, b) for a, b in zip(nest.to_host(), data, strict=True))
    plain_down = seconds(lambda: scratch.copy([np.empty_like(a) for a in data], False), 3)
    for way, ours, plain in (("up", up, plain_up), ("down", down, plain_down)):
        report(f"{len(data)} arrays of 16 MiB {way}", ours, "pageable copies", plain)
        print(f"{'':28}{nbytes / ours / 1e9:9.1f} GB/s, and {nbytes / plain / 1e9:.1f}")
    print(f"{'down into new pages':28}{nbytes / first / 1e9:9.1f} GB/s")


def small(scale: float) -> None:
    row = Row(1, 2.0, np.ones(8, np.float32))

    def round_trip() -> Any:
        with cn.to_device(row) as nest:
            return nest.to_host()

    assert round_trip().samples.tolist() == [1] * 8
    report("small struct round trip", seconds(round_trip, 2000))
    rows = make_rows(int(100_000 * scale))
    picks = itertools.cycle(np.random.default_rng(0).integers(len(rows), size=997).tolist())
    with upload(rows) as nest:
        assert nest.root[-7].weight == np.float32(rows[-7].weight)
        report("one field through a view", seconds(lambda: nest.root[next(picks)].weight, 2000))
    if cn.backend() == "cuda":
        import cupy

        array = cupy.zeros(len(rows), np.float32)
        report("one element by CuPy's get", seconds(lambda: array[next(picks)].get(), 2000))


def scaling(scale: float) -> None:
    def times(value: object) -> NDArray[np.float64]:
        with upload(value) as nest:
            return np.array([seconds(lambda: upload(value), 3), seconds(nest.to_host, 3)])

    count = int(100_000 * scale)
    for name, make in (("rows", make_rows), ("tree", lambda n: make_tree(Node, 0, n))):
        up, down = times(make(10 * count)) / times(make(count))
        print(f"{name}, {count:,} to {10 * count:,}: {up:.1f} times up, {down:.1f} times down")


def memory(scale: float) -> None:
    """In a new process, whose pinned buffers do not exist yet."""
    code = f"import transfer; transfer.first_upload({scale})"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)


def first_upload(scale: float) -> None:
    def resident() -> int:
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    big = np.ones(int(scale * (128 << 20)), np.float64)
    data = [*make_rows(int(scale * 500_000)), Row(0, 0, big), Row(0, 0, big.view(np.float32))]
    cn.zeros(int).close()
    before, peak = resident(), 0

    def sample(*event: object) -> None:
        nonlocal peak
        peak = max(peak, resident())

    sys.setprofile(sample)
    nest = upload(data)
    sys.setprofile(None)
    size = nest.stats().reserved_bytes
    extra = peak - before - (size if cn.backend() == "cpu" else 0)
    print(f"host memory of an upload of {size >> 20:,} MiB: {extra >> 20} MiB")


def image(scale: float) -> None:
    data = make_rows(int(100_000 * scale))
    with upload(data) as nest:
        ours, theirs = pickle.dumps(nest, 5), pickle.dumps(data, 5)
        dumps = seconds(lambda: pickle.dumps(data, 5), 1, warm=False)
        report("rows pickled", seconds(lambda: pickle.dumps(nest, 5), 3), "as objects", dumps)
    loads = seconds(lambda: pickle.loads(theirs), 1, warm=False)
    report("rows unpickled", seconds(lambda: pickle.loads(ours), 3), "as objects", loads)
    assert pickle.loads(ours).root[-1].samples[0] == len(data) - 1


def main() -> None:
    known = {each.__name__: each for each in (rows, tree, arrays, small, scaling, memory, image)}
    parser = argparse.ArgumentParser(description="Time cunest's transfers.")
    parser.add_argument("--scale", type=float, default=1, help="of each workload's size")
    parser.add_argument("names", nargs="*", metavar="workload", help=f"of {', '.join(known)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no such workload: {', '.join(unknown)}")
    print(f"{get_device().name}, Python {sys.version.split()[0]}")
    for name in arguments.names or known:
        known[name](arguments.scale)
        gc.collect()


if __name__ == "__main__":
    main()
