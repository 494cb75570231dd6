"""Kernels in Python, beside their C++ forms and beside Numba's. Then the time to translate them.

    python benchmarks/python_kernels.py [--points FILE.npy] [--muons FILE.parquet] [--only NAME...]

It needs PyTorch, SciPy and pyarrow, and on a GPU numba-cuda. Times are of kernels alone, with
memory set aside, and every result is checked.
"""

import argparse
import functools
import inspect
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from kernel_time import kernel_ms, wall_ms, warm_median
from numpy.typing import NDArray
from real_work import (
    DEVICE,
    check,
    cpp_form,
    dynamic_graph,
    flat,
    keys,
    keys_after,
    muon_pairs,
    neighbours,
)

import cunest as cn

Floats = NDArray[np.float32]
Image = Annotated[Floats, cn.ndim(2)]


def compare(
    title: str, measure: Callable[[Any], float], kernel: Any, others: dict[str, Callable[[], float]]
) -> None:
    """The first of `others` is the baseline."""
    unchecked = cn.kernel(bounds=False)(kernel.__wrapped__)
    times = {name: each() for name, each in others.items()}
    times |= {"Python, bounds=False": measure(unchecked), "Python": measure(kernel)}
    print(title)
    for name, ms in times.items():
        print(f"  {name:<24}{ms:>12,.4f} ms{ms / next(iter(times.values())):>8.2f}", flush=True)


def time_filling(row: Any, count: int, kernel: Any, arguments: tuple, expected: Any) -> float:
    with cn.zeros(row, count) as nest:
        kernel.forall(count)(nest, *arguments)
        needed = nest.stats().reserved_bytes

    def once() -> float:
        with cn.zeros(row, count) as nest:
            nest.reserve(needed * 5 // 4)
            ms = kernel_ms(lambda: kernel.forall(count)(nest, *arguments))
            check(flat(nest), expected)
        return ms

    return warm_median(once)


def bench_neighbours(args: argparse.Namespace) -> None:
    host, radius = neighbours.load(args.points), float(np.float32(0.05))
    points, n = torch.from_numpy(host).to(DEVICE), len(host)
    expected = neighbours.neighbours(points, radius)
    assert neighbours.agrees_with_scipy(host, radius, *expected)
    module, grid = cn.Module(cpp_form(neighbours)), neighbours.grid_of(points, radius)
    fill = functools.partial(time_filling, NDArray[np.int32], n, expected=expected)
    in_cpp = module.kernels.find_neighbours, (module.structs.Grid(*grid, n),)
    compare(
        f"Neighbours of {n:,} points",
        lambda kernel: fill(kernel, grid),
        neighbours.find_neighbours,
        {"C++": lambda: fill(*in_cpp)},
    )


def bench_muons(args: argparse.Namespace) -> None:
    n, types = int(1_000_000 * args.scale), [muon_pairs.Muon, muon_pairs.Calibration]
    (batch,) = muon_pairs.batches(muon_pairs.load(args.muons), n, n)
    given = cn.to_device(batch, list[list[muon_pairs.Muon]]), cn.to_device(muon_pairs.CALIBRATION)
    masses = muon_pairs.pair_masses(batch, given[1])
    assert muon_pairs.agrees_with_numpy(batch, masses)
    expected = (
        torch.tensor(masses.offsets.to_numpy(), dtype=torch.int64, device=DEVICE),
        torch.tensor(masses.values.to_numpy(), device=DEVICE),
    )
    fill = functools.partial(time_filling, cn.Rows[cn.f32], n, arguments=given, expected=expected)
    in_cpp = cn.Module(cpp_form(muon_pairs), types=types).kernels.pair_masses
    title = f"Muon pairs of {n:,} events"
    compare(title, fill, muon_pairs.find_masses, {"C++": lambda: fill(in_cpp)})


def bench_graph(args: argparse.Namespace) -> None:
    rng, n = np.random.default_rng(0), int(1_000_000 * args.scale)
    edges = rng.integers(n, size=(10 * n, 2), dtype=np.int32)
    changes = [dynamic_graph.random_batch(edges, n, rng) for _ in range(20)]
    first = flat(dynamic_graph.Graph(edges, n).targets)
    expected, chains = keys_after(first, changes), cn.zeros(cn.i32, n)

    def measure(kernel: Any) -> float:
        targets, times = cn.from_offsets(*first), []
        targets.reserve(64 << 20)
        for change in changes:
            with cn.to_device(change) as batch:
                dynamic_graph.chain_changes.forall(len(change.edges))(batch, chains)
                launch = kernel.forall(len(change.edges))
                times += [kernel_ms(functools.partial(launch, targets, batch, chains))]
        assert torch.equal(keys(flat(targets)), expected)
        return statistics.median(times)

    in_cpp = cn.Module(cpp_form(dynamic_graph), types=[dynamic_graph.Batch]).kernels.apply_changes
    title = f"{len(changes[0].edges):,} changes to {len(edges):,} edges"
    compare(title, measure, dynamic_graph.apply_changes, {"C++": lambda: measure(in_cpp)})


@cn.kernel
def saxpy(out: Floats, a: cn.f32, x: Floats, y: Floats) -> None:
    i = cn.index()
    out[i] = a * x[i] + y[i]


@cn.kernel
def stencil(out: Image, image: Image) -> None:
    x = cn.block_idx.x * cn.block_dim.x + cn.thread_idx.x
    y = cn.block_idx.y * cn.block_dim.y + cn.thread_idx.y
    if 0 < y < image.shape[0] - 1 and 0 < x < image.shape[1] - 1:
        out[y, x] = image[y - 1, x] + image[y + 1, x] + image[y, x - 1] + image[y, x + 1]


@cn.kernel
def histogram(counts: NDArray[np.int32], values: NDArray[np.int32]) -> None:
    cn.atomic_add(counts, values[cn.index()], 1)


def in_numba() -> dict[str, Any]:
    from numba import cuda

    @cuda.jit
    def saxpy(out, a, x, y):
        i = cuda.grid(1)
        if i < len(out):
            out[i] = a * x[i] + y[i]

    @cuda.jit
    def stencil(out, image):
        x, y = cuda.grid(2)
        if 0 < y < image.shape[0] - 1 and 0 < x < image.shape[1] - 1:
            out[y, x] = image[y - 1, x] + image[y + 1, x] + image[y, x - 1] + image[y, x + 1]

    @cuda.jit
    def histogram(counts, values):
        i = cuda.grid(1)
        if i < len(values):
            cuda.atomic.add(counts, values[i], 1)

    return {"saxpy": saxpy, "stencil": stencil, "histogram": histogram}


def for_numba(argument: Any) -> Any:
    from numba import cuda

    return cuda.as_cuda_array(argument, sync=False) if torch.is_tensor(argument) else argument


def compare_flat(kernel: Any, shape: Any, expected: torch.Tensor, *given: Any) -> None:
    out = torch.zeros_like(expected)

    def timed(launch: Callable[..., None], arguments: Any) -> float:
        def once() -> float:
            out.zero_()
            ms = kernel_ms(lambda: launch(*arguments))
            assert torch.allclose(out, expected)
            return ms

        return warm_median(once, 15)

    def shaped(each: Any) -> Any:
        return each.forall(shape) if isinstance(shape, int) else each[shape]

    def numbas() -> float:
        return timed(shaped(in_numba()[kernel.name]), [*map(for_numba, (out, *given))])

    others = {"Numba": numbas} if DEVICE == "cuda" else {}
    title = f"{kernel.name} of {given[-1].numel():,} items"
    compare(title, lambda each: timed(shaped(each), (out, *given)), kernel, others)


def bench_arrays(args: argparse.Namespace) -> None:
    side = int(8192 * args.scale**0.5) // 32 * 32
    x, y = torch.rand(2, side * side, device=DEVICE)
    compare_flat(saxpy, len(x), 2.5 * x + y, np.float32(2.5), x, y)
    image, sums = x.view(side, side), torch.zeros(side, side, device=DEVICE)
    sums[1:-1, 1:-1] = image[:-2, 1:-1] + image[2:, 1:-1] + image[1:-1, :-2] + image[1:-1, 2:]
    compare_flat(stencil, ((side // 32, side // 8), (32, 8)), sums, image)
    values = torch.randint(1 << 16, (len(x),), dtype=torch.int32, device=DEVICE)
    compare_flat(histogram, len(x), values.bincount(minlength=1 << 16).int(), values)


def bench_translation(args: argparse.Namespace) -> None:
    import market

    print("Translating")
    for kernel, *callees in [
        (neighbours.find_neighbours, neighbours.first_from, neighbours.point_at),
        (muon_pairs.find_masses, muon_pairs.momentum_of, muon_pairs.mass_of_pair),
        (dynamic_graph.apply_changes,),
        (market.live, market.Trader, cn.Random),
    ]:
        lines = sum(len(inspect.getsourcelines(each)[0]) for each in (kernel.__wrapped__, *callees))
        ms = warm_median(lambda k=kernel: wall_ms(lambda: cn.kernel(k.__wrapped__).source))
        print(f"  {kernel.name:<24}{ms:>12,.1f} ms{lines:>6} lines")


BENCHMARKS = {
    "neighbours": bench_neighbours,
    "muons": bench_muons,
    "graph": bench_graph,
    "arrays": bench_arrays,
    "translation": bench_translation,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=Path, help="the default is random points")
    parser.add_argument("--muons", type=Path, help="the default is random events")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    parser.add_argument("--scale", type=float, default=1, help="of all inputs but the points")
    args = parser.parse_args()
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU back end")
    for name in args.only:
        BENCHMARKS[name](args)


if __name__ == "__main__":
    main()
