"""Results of unknown size in `cn.Rows`, beside counting, summing and filling by hand.

    python benchmarks/rows.py [--points FILE.npy] [--muons FILE.parquet] [--only NAME...]

Times are by the wall clock, warm medians, from no output at all to a finished one. Each run with
`Rows` makes a new nest and reserves nothing. Every result is checked. It needs PyTorch, SciPy and
pyarrow.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from kernel_time import kernel_ms, warm_median
from numpy.typing import NDArray

import cunest as cn

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "examples"))

import muon_pairs  # noqa: E402
import neighbours  # noqa: E402

DEVICE = cn.backend()
REPEATS = 15 if DEVICE == "cuda" else 1

Flat = tuple[torch.Tensor, torch.Tensor]


def wait() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def checked_ms(call: Callable[[], Any], check: Callable[[Any], None]) -> float:
    """Checking a result and dropping it are not timed."""
    times = []
    for _ in range(2 + REPEATS):
        wait()
        start = time.perf_counter()
        result = call()
        wait()
        times.append((time.perf_counter() - start) * 1e3)
        check(result)
        del result
        wait()
        cn.synchronize()
    return statistics.median(times[2:])


def two_passes(
    count: Callable, fill: Callable, rows: int, dtype: torch.dtype, size: int | None
) -> Flat:
    """Without `size`, it waits to learn how many values there are."""
    offsets = torch.zeros(rows + 1, dtype=torch.int64, device=DEVICE)
    count(offsets)
    offsets = offsets.cumsum(0)
    values = torch.empty(size or int(offsets[-1]), dtype=dtype, device=DEVICE)
    fill(values, offsets)
    return offsets, values


def compare(item: Any, rows: int, launch: Callable, by_hand: Callable[..., Flat]) -> None:
    expected, kind = by_hand(), cn.Rows[item]

    def check(flat: Any) -> None:
        offsets, values = map(torch.from_dlpack, flat)
        assert torch.equal(offsets, expected[0]), "the rows' lengths differ"
        same = torch.allclose if values.is_floating_point() else torch.equal
        assert same(values, expected[1]), "the rows' items differ"

    def written() -> Any:
        nest = cn.zeros(kind, rows)
        launch(nest)
        return nest

    def flattened() -> Any:
        with written() as nest:
            return nest.root.flatten()

    def kernel_alone() -> float:
        with cn.zeros(kind, rows) as nest:
            return kernel_ms(lambda: launch(nest))

    baseline = checked_ms(by_hand, check)
    for name, ms in {
        "count, prefix sum, fill": baseline,
        "  kernels alone, between events": warm_median(
            lambda: kernel_ms(lambda: by_hand(len(expected[1])))
        ),
        "Rows": checked_ms(written, lambda nest: check(nest.root.flatten())),
        "  the kernel alone, between events": warm_median(kernel_alone),
        "Rows and flatten": checked_ms(flattened, check),
    }.items():
        print(f"  {name:<40}{ms:>10.3f} ms{ms / baseline:>8.2f} x", flush=True)
    with written() as nest:
        stats = nest.stats()
    sizes = expected[1].nbytes, stats.live_bytes, stats.reserved_bytes
    print(
        "  MiB: {:,.0f} of items, {:,.0f} live, {:,.0f} reserved".format(*np.divide(sizes, 2**20))
    )


def bench_neighbours(name: str, host: NDArray[np.float32], radius: float) -> None:
    parts, n = ("neighbours.cu", "neighbours_by_hand.cu", "rows.cu"), len(host)
    module = cn.Module("".join((HERE / "kernels" / part).read_text() for part in parts))
    grid = module.structs.Grid(*neighbours.grid_of(torch.from_numpy(host).to(DEVICE), radius), n)
    find, count, fill = (module.kernels[k].forall(n) for k in ("write_neighbours", "count", "fill"))

    def by_hand(size: int | None = None) -> Flat:
        return two_passes(
            lambda c: count(c, grid), lambda v, o: fill(v, o, grid), n, torch.int32, size
        )

    offsets, ids = by_hand()
    assert neighbours.agrees_with_scipy(host, radius, offsets, ids)
    print(f"Neighbours, {name}: {n:,} points, {len(ids):,} pairs")
    compare(cn.i32, n, lambda out: find(out, grid), by_hand)


def bench_scan(args: argparse.Namespace) -> None:
    bench_neighbours("long rows", neighbours.load(args.points), float(np.float32(0.05)))


def bench_uniform(args: argparse.Namespace) -> None:
    n = int(1_000_000 * args.scale)
    points = np.random.default_rng(0).random((n, 3), np.float32)
    bench_neighbours("short rows", points, (64 / (n * 4 / 3 * math.pi)) ** (1 / 3))


def bench_muons(args: argparse.Namespace) -> None:
    n = int(1_000_000 * args.scale)
    (batch,) = muon_pairs.batches(muon_pairs.load(args.muons), n, n)
    source = "".join((HERE / "kernels" / f"muon_pairs{e}.cu").read_text() for e in ("", "_by_hand"))
    # The columns go in a nest, since binding six tensors would take longer than these kernels.
    source = source.replace("Columns muons", "const Columns& muons")
    module = cn.Module(source, types=[muon_pairs.Muon, muon_pairs.Calibration])
    calibration = cn.to_device(muon_pairs.CALIBRATION)
    events = cn.to_device(batch, list[list[muon_pairs.Muon]])
    columns = [column.to_numpy() for column in (batch.offsets, *batch.flatten().flatten())]
    muons = cn.to_device(module.structs.Columns(*columns, n))
    pair, count, fill = (module.kernels[k].forall(n) for k in ("pair_masses", "count", "fill"))

    def by_hand(size: int | None = None) -> Flat:
        return two_passes(
            lambda c: count(c, muons),
            lambda v, o: fill(v, o, muons, calibration),
            n,
            torch.float32,
            size,
        )

    offsets, masses = (part.cpu().numpy() for part in by_hand())
    pairs, expected = muon_pairs.masses_in_numpy(batch)
    assert np.array_equal(np.diff(offsets), pairs)
    assert np.allclose(masses, expected, rtol=1e-5, atol=1e-4)
    print(f"Muon pairs: {n:,} events, {len(masses):,} pairs")
    compare(cn.f32, n, lambda out: pair(out, events, calibration), by_hand)


BENCHMARKS = {"scan": bench_scan, "uniform": bench_uniform, "muons": bench_muons}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=Path, help="the default is random points")
    parser.add_argument("--muons", type=Path, help="the default is random events")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    parser.add_argument("--scale", type=float, default=1, help="of all inputs but the scan")
    args = parser.parse_args()
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU back end")
    for name in args.only:
        BENCHMARKS[name](args)


if __name__ == "__main__":
    main()
