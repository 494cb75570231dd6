"""Times kernels alone, or with the host's time to launch them."""

import functools
import statistics
import time
from collections.abc import Callable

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
    from driver import call, cu

    before, after = (call(cu.cuEventCreate, 0) for _ in range(2))
    # The device is kept busy until everything is queued.
    _spin()()
    call(cu.cuEventRecord, before, 0)
    queue()
    call(cu.cuEventRecord, after, 0)
    call(cu.cuEventSynchronize, after)
    elapsed = call(cu.cuEventElapsedTime, before, after)
    for event in (before, after):
        call(cu.cuEventDestroy, event)
    return elapsed


def wall_ms(work: Callable[[], object]) -> float:
    """The time until the device has finished too. Dropping the result is not timed."""
    cn.synchronize()
    start = time.perf_counter()
    kept = work()
    cn.synchronize()
    elapsed = (time.perf_counter() - start) * 1e3
    del kept
    return elapsed


def warm_median(measure: Callable[[], float], repeats: int = 5) -> float:
    measure()
    return statistics.median(measure() for _ in range(repeats))
