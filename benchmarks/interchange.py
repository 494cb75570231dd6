"""Arrow in and out, flatten and from_offsets, beside plain copies of the same bytes.

    python benchmarks/interchange.py [--rows 10000000]

Each row has 1 to 64 float32 values. Times are by the wall clock, warm medians, and every result is
checked. It needs pyarrow, and PyTorch for the plain copies.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch

import cunest as cn

DEVICE = cn.backend()


def timed(name: str, nbytes: int, call: Callable[[], object], repeats: int = 5) -> object:
    """Print the speed of `call` and return its result. Dropping a result is not timed."""
    times = []
    for _ in range(2 + repeats):
        result = None
        start = time.perf_counter()
        result = call()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    seconds = statistics.median(times[2:])
    print(
        f"  {name:<36}{seconds * 1e3:>10,.3f} ms{nbytes / seconds / 1e9:>10,.1f} GB/s", flush=True
    )
    return result


def ragged(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    offsets = np.concatenate([[0], rng.integers(1, 65, rows).cumsum()])
    return offsets, rng.random(offsets[-1], np.float32)


def bench_arrow(rows: int) -> None:
    offsets, values = ragged(rows)
    samples = pa.ListArray.from_arrays(offsets, values)
    table = pa.table({"id": np.arange(rows), "weight": values[:rows], "samples": samples})
    print(f"Arrow: {rows:,} rows of an id, a weight and samples, {table.nbytes / 1e9:.2f} GB")
    nest = timed("to_device", table.nbytes, lambda: cn.to_device(table))
    assert timed("to_arrow", table.nbytes, nest.to_arrow).equals(table)
    assert np.array_equal(nest.root[rows // 2].samples.to_host(), samples[rows // 2].values)
    host = torch.from_numpy(values)
    on_device = timed(
        "values alone up, PyTorch", values.nbytes, lambda: host.to(DEVICE, copy=True), 1
    )
    timed("values alone down, PyTorch", values.nbytes, lambda: host.copy_(on_device), 1)


def bench_flatten(rows: int) -> None:
    offsets, values = (torch.from_numpy(part).to(DEVICE) for part in ragged(rows))
    nbytes, copy = values.nbytes, torch.empty_like(values)
    print(f"On the device: {rows:,} rows, {nbytes / 1e9:.2f} GB")
    nest = timed("from_offsets", nbytes, lambda: cn.from_offsets(offsets, values), 21)
    flat = timed("flatten", nbytes, nest.root.flatten, 21)
    assert all(map(torch.equal, map(torch.from_dlpack, flat), (offsets, values)))
    timed("copy within the device", nbytes, lambda: copy.copy_(values), 21)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU back end")
    for count in (rows // 10, rows):
        bench_arrow(count)
        bench_flatten(count)


if __name__ == "__main__":
    main()
