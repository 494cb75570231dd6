"""What checking costs: the time and memory of `cunest check`, and how much it slows kernels.

    python benchmarks/check.py

The baseline is the same kernel in an unchecked module on the CPU. Each kernel's figure is the best
of five launches, and its result is compared with NumPy's. Thrust needs the `check` extra.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

os.environ["CUNEST_BACKEND"] = "cpu"
import cunest as cn

HERE = Path(__file__).parent
SOURCE = HERE / "kernels" / "checked.cu"
PROGRAMS = HERE.parent / "tests" / "check" / "programs"

# How each one's output starts.
SMALL_PROGRAMS = {"tile_transpose.cu": "corner 0 1023", "thrust_pipeline.cu": "sum 140 largest 49"}

# Threads, the kernel's `n`, and the sum of its output.
WORKLOADS = {
    "saxpy": (1 << 22, 1 << 22, lambda x: (2 * x + 1).sum()),
    "matmul": (1 << 16, 256, lambda x: (x.reshape(256, 256) @ x.reshape(256, 256)).sum()),
    "reduction": (1 << 19, 0, lambda x: x.sum()),
    "lists": (1 << 15, 8, lambda x: (8 * x + 28).sum()),
}


def inputs(threads: int) -> np.ndarray:
    return np.arange(threads) % 7.0


def in_module(checked: bool) -> dict[str, float]:
    kernels, best = cn.Module(SOURCE, checked=checked).kernels, {}
    for name, (threads, n, total) in WORKLOADS.items():
        x = inputs(threads)
        with cn.to_device(x.astype("f4")) as source, cn.to_device(np.zeros(threads, "f4")) as out:
            times = []
            for _ in range(5):
                start = time.perf_counter()
                kernels[name][threads // 256, 256](source, out, n)
                out.synchronize()
                times.append(time.perf_counter() - start)
            assert out.to_host().sum(dtype="f8") == total(x)
        best[name] = min(times)
    return best


def check(*arguments: object, **env: str) -> str:
    command = [sys.executable, "-m", "cunest.cli", "check", *map(str, arguments)]
    return subprocess.check_output(command, text=True, env=os.environ | env)


def in_program(*options: str) -> dict[str, float]:
    sizes = [number for threads, n, _ in WORKLOADS.values() for number in (threads, n)]
    lines, best = check(SOURCE, "-DPROGRAM", *options, "--", *sizes).splitlines(), {}
    for (name, (threads, _, total)), line in zip(WORKLOADS.items(), lines, strict=True):
        best[name], result = map(float, line.split())
        assert result == total(inputs(threads))
    return best


def report_small_program(name: str) -> None:
    lines = len((PROGRAMS / name).read_text().splitlines())
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "warm"):
            start = time.perf_counter()
            assert check(PROGRAMS / name, CUNEST_CACHE_DIR=cache).startswith(SMALL_PROGRAMS[name])
            print(f"{name}, {lines} lines, {state} cache: {time.perf_counter() - start:.2f} s")


def report_memory(count: int, floats: int) -> None:
    output = check(HERE / "kernels" / "checked_memory.cu", "--", count, floats)
    *used, total = map(int, output.split())
    assert total == 2 * count * floats
    mebibytes = ", ".join(f"{size / 2**20:,.0f}" for size in used)
    print(f"{count:,} of {4 * floats:,} bytes, uploaded, written, read twice: {mebibytes} MiB")


def main() -> None:
    print(f"{len(os.sched_getaffinity(0))} cores")
    for name in SMALL_PROGRAMS:
        report_small_program(name)
    report_memory(1, 1 << 24)
    report_memory(1_000_000, 4)

    plain = in_module(False)
    columns = {
        "checked module": in_module(True),
        "cunest check": in_program(),
        "--ignore race": in_program("--ignore", "race"),
    }
    print(f"{'ms':10}{'unchecked':>10}" + "".join(f"{title:>22}" for title in columns))
    for name, base in plain.items():
        cells = [f"{t[name] * 1e3:14.1f} ({t[name] / base:4.1f}x)" for t in columns.values()]
        print(f"{name:10}{base * 1e3:10.1f}{''.join(cells)}")


if __name__ == "__main__":
    main()
