"""In-kernel malloc and free, beside CUDA's own heap and a bump pointer that frees nothing.

    python benchmarks/heap.py [workloads] [cuda-heap] [conditions]

Times are of kernels alone, as warm medians; CUDA's heap takes seconds and runs once. Each block's
contents are verified outside the timing. Without a GPU, cunest runs alone on smaller grids.
"""

import argparse
import statistics
from contextlib import suppress
from pathlib import Path

from kernel_time import kernel_ms

import cunest as cn
from cunest.compile.recipe import Recipe, Unit
from cunest.devices.code import compiler_of
from cunest.devices.select import get_device
from cunest.views.access import elements_of

ON_GPU = cn.backend() == "cuda"
if ON_GPU:
    import plain_cuda


SOURCE = Path(__file__).parent / "kernels" / "heap.cu"
SCALE = 1 if ON_GPU else 16
THREADS, CHURN_THREADS, GIB = (1 << 20) // SCALE, (1 << 18) // SCALE, (1 << 30) // SCALE
BLOCK = 256
MIXED, CHURN = 0, -1
WORKLOADS = {
    **{f"fixed {size}": size for size in (16, 64, 256, 4096)},
    "mixed": MIXED,
    "churn": CHURN,
}
KERNELS = ["allocate_all", "free_all", "stamp_all", "verify_all", "churn", "verify_churn"]


class Table:
    """Words on the device, zero at first."""

    def __init__(self, count: int) -> None:
        self.nest = cn.zeros(cn.u64, count)
        self.address = elements_of(self.nest.root).address


class Allocator:
    repeats = 11

    def launch(self, kernel: str, threads: int, *arguments: Table | int) -> None:
        raise NotImplementedError

    def reset(self) -> None:
        pass


class Cunest(Allocator):
    def __init__(self, module: cn.Module, reserve: int = 0, limit: int | None = None) -> None:
        self._kernels = module.kernels
        self.nest = cn.zeros(cn.u8, limit=limit)
        self.nest.reserve(reserve)

    def launch(self, kernel: str, threads: int, *arguments: Table | int) -> None:
        values = [a.nest if isinstance(a, Table) else a for a in arguments]
        self._kernels[kernel][threads // BLOCK, BLOCK](*values, owner=self.nest)


class Plain(Allocator):
    def __init__(self, prelude: str = "", more_kernels: tuple[str, ...] = ()) -> None:
        text = prelude + SOURCE.read_text()
        self._module = plain_cuda.PlainModule(text, [*KERNELS, *more_kernels])

    def launch(self, kernel: str, threads: int, *arguments: Table | int) -> None:
        values = [a.address if isinstance(a, Table) else a for a in arguments]
        self._module.launch(kernel, threads, *values)


class CudaHeap(Plain):
    repeats = 0

    def __init__(self) -> None:
        plain_cuda.enlarge_heap()
        super().__init__()
        measure(self, 16, BLOCK)  # its first use has a start-up cost


class Bump(Plain):
    def __init__(self) -> None:
        super().__init__('#include "bump.cuh"\n', ("reset_bump",))
        self._memory = Table(GIB)

    def reset(self) -> None:
        self.launch("reset_bump", BLOCK, self._memory, 8 * GIB)


def run_once(
    allocator: Allocator, size: int, threads: int, blocks: Table, faults: Table | None
) -> tuple[float, float]:
    """Microseconds to allocate and to free; for churn, both in one. Verifies, given `faults`."""
    allocator.reset()
    if size == CHURN:
        both = kernel_ms(lambda: allocator.launch("churn", CHURN_THREADS))
        if faults:
            allocator.reset()
            allocator.launch("verify_churn", CHURN_THREADS, faults)
        return both * 1e3, 0.0
    allocating = kernel_ms(lambda: allocator.launch("allocate_all", threads, blocks, size))
    if faults:
        allocator.launch("stamp_all", threads, blocks, size)
        allocator.launch("verify_all", threads, blocks, faults, size)
    return allocating * 1e3, kernel_ms(lambda: allocator.launch("free_all", threads, blocks)) * 1e3


def measure(
    allocator: Allocator, size: int, threads: int = THREADS, repeats: int | None = None
) -> tuple[float, float]:
    """The median run. With no repeats, the first."""
    repeats = allocator.repeats if repeats is None else repeats
    blocks, faults = Table(threads), Table(1)
    runs = [
        run_once(allocator, size, threads, blocks, faults if run in (0, repeats) else None)
        for run in range(repeats + 1)
    ]
    get_device().synchronize(0)
    if wrong := faults.nest.to_host()[0]:
        raise SystemExit(f"{wrong:,} blocks were null or overwritten")
    return statistics.median_low((sum(run), run) for run in runs[1:] or runs)[1]


def row(name: str, cells: list[str]) -> None:
    print(f"{name:<22}" + "".join(f"{cell:>13}" for cell in cells), flush=True)


def workloads(name: str, allocator: Allocator, split: bool = False) -> None:
    times = [measure(allocator, size) for size in WORKLOADS.values()]
    row(name, [f"{sum(pair):,.0f}" for pair in times])
    if split:
        row("  malloc + free", [f"{a:,.0f} + {b:,.0f}" if b else "" for a, b in times])


def nearly_full(module: cn.Module, size: int, limit: int, scattered: bool) -> Cunest:
    """A nest that is 90% full, with its free tenth in one piece or in holes all over."""
    heap = Cunest(module, limit, limit)
    count = (
        int(limit / (size + 2.3 if size else 920) * (1.05 if scattered else 0.9)) // BLOCK * BLOCK
    )
    blocks = Table(count)
    heap.launch("allocate_all", count, blocks, size)
    with suppress(cn.OutOfMemory):
        heap.nest.synchronize()
    if scattered:
        heap.launch("free_some", count, blocks, 10)
    return heap


def conditions(module: cn.Module) -> None:
    def compare(name: str, cases: dict[int, float]) -> None:
        row(name, [f"{cases[s]:,.0f}" if s in cases else "" for s in WORKLOADS.values()])

    sizes = list(WORKLOADS.values())
    compare(
        "first, after reserve",
        {s: sum(measure(Cunest(module, 8 * GIB), s, repeats=0)) for s in sizes},
    )
    compare("first, growing", {s: sum(measure(Cunest(module), s, repeats=0)) for s in sizes})
    times, reserved = {}, {}
    for size in sizes:
        heap = Cunest(module)
        times[size], reserved[size] = sum(measure(heap, size)), heap.nest.stats().reserved_bytes
    compare("warm, no reserve", times)
    compare("  MiB that it took", {size: nbytes / 2**20 for size, nbytes in reserved.items()})
    for name, scattered in (("90% full", False), ("90% full, in holes", True)):
        limits = {16: GIB // 4, 64: GIB, 256: 3 * GIB, MIXED: 12 * GIB}
        compare(
            name,
            {s: sum(measure(nearly_full(module, s, n, scattered), s)) for s, n in limits.items()},
        )
    tenfold = {
        s: sum(measure(Cunest(module, 12 * GIB), s, 10 * THREADS)) for s in (16, 64, 256, MIXED)
    }
    compare("10 times the threads", tenfold)
    cn.trim()
    growing = measure(Cunest(module), 4096, 5 * THREADS, repeats=0)[0]
    print(f"one launch grows a new nest to {20 / SCALE:g} GiB in {growing / 1e3:,.0f} ms")


def capacity(module: cn.Module) -> None:
    for name, size in (("64 B", 64), ("mixed", MIXED)):
        heap, count = Cunest(module, limit=GIB), GIB // (size or 512)
        blocks, shares = Table(count), []
        for _ in range(2):
            heap.launch("allocate_all", count, blocks, size)
            with suppress(cn.OutOfMemory):
                heap.nest.synchronize()
            shares.append(heap.nest.stats().live_bytes / GIB)
            heap.launch("free_all", count, blocks)
        print(f"{name} blocks fill {shares[0]:.1%} of a limit, and {shares[1]:.1%} after freeing")
    if ON_GPU:
        recipe = Recipe((Unit(SOURCE.name, SOURCE.read_text()),))
        registers = plain_cuda.registers(
            compiler_of(get_device()).build(recipe).image, "bare_malloc"
        )
        print(f"a kernel that only calls malloc uses {registers} registers")


def main() -> None:
    parts = ["workloads", "cuda-heap", "conditions"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    options = parser.parse_args()
    module = cn.Module(SOURCE)
    print(f"{get_device().name}, {THREADS:,} threads")
    row("µs, malloc + free", list(WORKLOADS))
    if "workloads" in options.parts:
        workloads("cunest", Cunest(module, 8 * GIB), split=True)
        if ON_GPU:
            workloads("bump pointer", Bump())
    if "conditions" in options.parts:
        conditions(module)
        capacity(module)
    if "cuda-heap" in options.parts and ON_GPU:
        workloads("CUDA's heap", CudaHeap())


if __name__ == "__main__":
    main()
