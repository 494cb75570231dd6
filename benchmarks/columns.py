"""Nulls, structured arrays and single columns, each beside the same data in its plainest form.

    python benchmarks/columns.py [--rows 1000000]

Times are by the wall clock, warm medians, and every result is checked. It needs pyarrow.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

import cunest as cn


def timed(*calls: Callable[[], Any]) -> list[tuple[float, Any]]:
    """The milliseconds and the result of each. They take turns, and dropping one is not timed."""
    times: list[list[float]] = [[] for _ in calls]
    results: list[Any] = [None] * len(calls)
    for _ in range(13):
        for at, call in enumerate(calls):
            results[at] = None
            start = time.perf_counter()
            results[at] = call()
            cn.synchronize()
            times[at].append(1e3 * (time.perf_counter() - start))
    return [(statistics.median(t[2:]), result) for t, result in zip(times, results, strict=True)]


def compare(name: str, call: Callable[[], Any], baseline: Callable[[], Any]) -> tuple[Any, Any]:
    (ms, result), (plain_ms, plain) = timed(call, baseline)
    print(
        f"  {name:<12}{ms:>10,.2f} ms{plain_ms:>10,.2f} ms{ms / plain_ms:>8.2f} times", flush=True
    )
    return result, plain


def table_of(rows: int, share_of_nulls: float) -> pa.Table:
    rng, masks = np.random.default_rng(0), np.random.default_rng(1)
    offsets = np.concatenate([[0], rng.integers(1, 17, rows).cumsum()])
    columns = {
        "id": pa.array(np.arange(rows)),
        "weight": pa.array(rng.random(rows, np.float32)),
        "name": pa.array(rng.integers(10**9, size=rows)).cast(pa.string()),
        "samples": pa.ListArray.from_arrays(offsets, rng.random(offsets[-1], np.float32)),
    }
    kept = (pa.array(np.arange(rows), mask=masks.random(rows) < share_of_nulls) for _ in columns)
    return pa.table([*map(pa.Array.take, columns.values(), kept)], names=list(columns))


def bench_nulls(rows: int) -> None:
    sparse, full = table_of(rows, 0.1), table_of(rows, 0)
    print("A table with 10% nulls in each column, and the same with none")
    nests = compare("up", lambda: cn.to_device(sparse), lambda: cn.to_device(full))
    back = compare("back", nests[0].to_arrow, nests[1].to_arrow)
    assert back[0].equals(sparse)
    assert back[1].equals(full)


@dataclass
class Particle:
    id: cn.i64
    position: tuple[cn.f32, cn.f32, cn.f32]
    charge: cn.i32
    energy: float


def particles(rows: int) -> np.ndarray:
    array = np.zeros(
        rows, [("id", "i8"), ("position", "f4", 3), ("charge", "i4"), ("energy", "f8")]
    )
    array["id"], array["energy"] = np.arange(rows), np.random.default_rng(0).random(rows)
    return array


def bench_structured(rows: int) -> None:
    array = particles(rows)
    data = array.view(np.uint8)
    print("A structured array, and its bytes")
    nests = compare("up", lambda: cn.to_device(array), lambda: cn.to_device(data))
    back = compare("back", nests[0].to_host, nests[1].to_host)
    assert np.array_equal(back[0], array)
    assert np.array_equal(back[1], data)


def bench_column(rows: int) -> None:
    array = particles(rows)
    structs, flat = cn.to_device(array, list[Particle]), cn.to_device(array["energy"])
    print("One column of a list of structs, and a flat array of that size")
    back = compare("back", lambda: structs.root.column("energy").to_host(), flat.to_host)
    assert np.array_equal(back[0], array["energy"])
    assert np.array_equal(*back)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    print(f"{rows:,} rows on {cn.backend()}")
    for bench in bench_nulls, bench_structured, bench_column:
        bench(rows)


if __name__ == "__main__":
    main()
