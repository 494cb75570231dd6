"""Times kernels alone, without the host's time to launch them."""

import functools
import statistics
import time
from collections.abc import Callable

import torch

import cunest as cn

_SPIN = """
__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}"""


@functools.cache
def _spin() -> Callable[[], None]:
    return functools.partial(cn.Module(_SPIN).kernels.spin[1, 1], 3_000_000)


def kernel_ms(queue: Callable[[], object]) -> float:
    """The time of the work that `queue` puts in the default stream. It must not wait for any."""
    if cn.backend() == "cpu":
        start = time.perf_counter()
        queue()
        return (time.perf_counter() - start) * 1e3
    before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The device is kept busy until everything is queued.
    _spin()()
    before.record()
    queue()
    after.record()
    after.synchronize()
    return before.elapsed_time(after)


def warm_median(measure: Callable[[], float], repeats: int = 5) -> float:
    measure()
    return statistics.median(measure() for _ in range(repeats))
