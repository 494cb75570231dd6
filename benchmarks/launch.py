"""The host's time for one checked launch, beside CuPy's unchecked one.

    python benchmarks/launch.py

Each figure is the median of 21 batches of 500 launches of a one-thread kernel, few enough that the
driver's queue never fills. The kernels count their launches, and the counts are checked.
"""

import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import cunest as cn

BATCHES, LAUNCHES, IN_GRAPH = 21, 500, 100

SOURCE = """
__global__ void on_struct(Counter& counter, float step) { counter.total += step; }
__global__ void on_array(float* total, float step) { *total += step; }
"""
CUPY_SOURCE = 'extern "C" __global__ void on_array(float* total, float step) { *total += step; }'


@dataclass
class Counter:
    total: cn.f32


@cn.kernel
def in_python(counter: Counter, step: float) -> None:
    counter.total += step


def microseconds(
    cases: dict[str, Callable[[], None]], wait: Callable[[], None]
) -> dict[str, float]:
    """The cases take turns, so that a change in the machine's speed affects all of them."""
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(BATCHES):
        for name, launch in cases.items():
            launch()
            wait()
            start = time.perf_counter()
            for _ in range(LAUNCHES):
                launch()
            times[name].append((time.perf_counter() - start) / LAUNCHES * 1e6)
            wait()
    return {name: statistics.median(batches) for name, batches in times.items()}


def replayed(kernel: Any) -> float:
    """By the wall clock until the kernels have ended, since the host has hardly anything to do."""
    counter, times = cn.zeros(Counter), []
    with cn.Graph() as graph:
        for _ in range(IN_GRAPH):
            kernel[1, 1](counter, 1.0)
    for _ in range(BATCHES):
        start = time.perf_counter()
        for _ in range(LAUNCHES // IN_GRAPH):
            graph.launch()
        counter.synchronize()
        times.append((time.perf_counter() - start) / LAUNCHES * 1e6)
    assert counter.root.total == BATCHES * LAUNCHES
    return statistics.median(times)


def main() -> None:
    module = cn.Module(SOURCE, types=[Counter])
    on_struct, on_array = module.kernels.on_struct, module.kernels.on_array
    struct, other, array = cn.zeros(Counter), cn.zeros(Counter), cn.zeros(cn.f32, 1)
    pair = cn.zeros(Counter), cn.zeros(Counter)
    third, turns = cn.zeros(Counter), itertools.cycle(pair)
    cases = {
        "a nest and a scalar": lambda: on_struct[1, 1](struct, 1.0),
        "the same by forall": lambda: on_struct.forall(1)(other, 0.0),
        "a Python kernel, by forall": lambda: in_python.forall(1)(third, 1.0),
        "two nests in turn": lambda: on_struct[1, 1](next(turns), 1.0),
        "a nest's array and a scalar": lambda: on_array[1, 1](array, 1.0),
    }
    wait = cn.synchronize
    if cn.backend() == "cuda":
        import cupy
        import torch

        raw, step = cupy.RawKernel(CUPY_SOURCE, "on_array"), np.float32(1)
        theirs, shared = cupy.zeros(1, np.float32), cupy.zeros(1, np.float32)
        cases["CuPy, unchecked"] = lambda: raw((1,), (1,), (theirs, step))
        beside = cn.zeros(cn.f32)
        second = cn.Module(SOURCE, types=[Counter]).kernels.on_array
        cases["a nest, with module.heap open"] = lambda: second[1, 1](beside, 1.0)
        cases["a CuPy array and a scalar"] = lambda: second[1, 1](shared, 1.0)
        tensor = torch.zeros(1, device="cuda")
        cases["a PyTorch tensor and a scalar"] = lambda: second[1, 1](tensor, 1.0)

        def wait() -> None:
            cupy.cuda.Device().synchronize()
            cn.synchronize()  # drops the arrays that launches kept, outside any timing

    results = microseconds(cases, wait)
    assert struct.root.total == third.root.total == array.root[0] == BATCHES * (LAUNCHES + 1)
    assert sum(nest.root.total for nest in pair) == struct.root.total
    if cn.backend() == "cuda":
        assert float(shared[0]) == float(tensor[0]) == beside.root == struct.root.total
    results["a kernel in a replayed graph"] = replayed(on_struct)
    baseline = results.get("CuPy, unchecked")
    for name, time_each in results.items():
        ratio = f"{time_each / baseline:6.2f} times CuPy" if baseline else ""
        print(f"{name:<30}{time_each:7.2f} µs{ratio}")


if __name__ == "__main__":
    main()
