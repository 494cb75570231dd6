"""The C++ forms of three examples, beside their hand-written forms and beside CUDA's own heap.

    python benchmarks/real_work.py [--points FILE.npy] [--muons FILE.parquet] [--only NAME...]

It needs PyTorch, SciPy and pyarrow. Times are of kernels alone, and every result is checked.
"""

import argparse
import functools
import statistics
import struct
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from kernel_time import kernel_ms, wall_ms, warm_median
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_matrix

import cunest as cn
from cunest.nest import Nest
from cunest.views.access import address_of

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "examples"))

import dynamic_graph  # noqa: E402
import muon_pairs  # noqa: E402
import neighbours  # noqa: E402

DEVICE = cn.backend()
if DEVICE == "cuda":
    import on_cuda_heap
    import plain_cuda

Flat = tuple[torch.Tensor, torch.Tensor]


def report(name: str, ms: float, ours: float | None = None) -> None:
    ratio = f"{ms / ours:>12,.2f} x cunest's" if ours else ""
    print(f"  {name:<44}{ms:>12,.4f} ms{ratio}", flush=True)


def cpp_form(example) -> str:
    return (HERE / "kernels" / f"{example.__name__}.cu").read_text()


def by_hand(example, types=()) -> cn.Module:
    extra = (HERE / "kernels" / f"{example.__name__}_by_hand.cu").read_text()
    return cn.Module(cpp_form(example) + extra, types=types)


def flat(nest: Nest) -> Flat:
    offsets, values = nest.root.flatten()
    return torch.from_dlpack(offsets), torch.from_dlpack(values)


def check(got: Flat, expected: Flat) -> None:
    assert torch.equal(got[0], expected[0]), "the rows' lengths differ"
    same = torch.allclose if got[1].is_floating_point() else torch.equal
    assert same(got[1], expected[1]), "the rows' items differ"


def time_growing(row: type, count: int, launch: Callable, expected: Flat) -> float:
    """Fill a new nest of empty rows: with memory set aside, and growing under the kernel."""
    with cn.zeros(row, count) as nest:
        launch(nest)
        needed = nest.stats().reserved_bytes

    def once(nbytes: int) -> float:
        with cn.zeros(row, count) as nest:
            nest.reserve(nbytes)
            ms = kernel_ms(lambda: launch(nest))
            check(flat(nest), expected)
        return ms

    ours = warm_median(lambda: once(needed * 5 // 4))
    report("cunest, after reserve", ours)
    report("cunest, growing under the kernel", warm_median(lambda: once(0)), ours)
    print(
        f"  the nest takes {needed / 2**20:,.0f} MiB for {expected[1].nbytes / 2**20:,.0f} of items"
    )
    return ours


def time_two_passes(count: Callable, fill: Callable, expected: Flat) -> float:
    """The output is allocated beforehand, and nobody waits to learn its size."""
    counts, offsets, values = map(torch.zeros_like, (expected[0], *expected))

    def queue() -> None:
        count(counts)
        torch.cumsum(counts, 0, out=offsets)
        fill(values, offsets)

    ms = warm_median(lambda: kernel_ms(queue))
    check((offsets, values), expected)
    return ms


def time_on_cuda_heap(rows, name: str, threads: int, arguments: tuple, expected: Flat) -> float:
    def once() -> float:
        ms = kernel_ms(lambda: rows.launch(name, threads, rows.address, *arguments))
        check(rows.unload(expected[1].dtype), expected)
        return ms

    return warm_median(once, 1)


def bench_neighbours(args: argparse.Namespace) -> None:
    host, radius = neighbours.load(args.points), float(np.float32(0.05))
    points, n = torch.from_numpy(host).to(DEVICE), len(host)
    expected = neighbours.neighbours(points, radius)
    assert neighbours.agrees_with_scipy(host, radius, *expected)
    print(f"Neighbours: {n:,} points, {len(expected[1]):,} pairs")
    module, parts = by_hand(neighbours), neighbours.grid_of(points, radius)
    grid, kernels = module.structs.Grid(*parts, n), module.kernels
    find, count, fill = (kernels[name].forall(n) for name in ("find_neighbours", "count", "fill"))

    ours = time_growing(NDArray[np.int32], n, lambda nest: find(nest, grid), expected)
    ms = time_two_passes(lambda c: count(c, grid), lambda v, o: fill(v, o, grid), expected)
    report("count, prefix sum, fill", ms, ours)
    whole = functools.partial(neighbours.neighbours, points, radius)
    report("the example, tensor to tensors (wall)", warm_median(lambda: wall_ms(whole)))
    if args.cuda_heap:
        rows = on_cuda_heap.Rows(cpp_form(neighbours), [], ["find_neighbours"], n)
        packed = struct.pack("3Pqdi4x", *(part.data_ptr() for part in parts[:3]), *parts[3:], n)
        report(
            "CUDA's heap", time_on_cuda_heap(rows, "find_neighbours", n, (packed,), expected), ours
        )


def bench_muons(args: argparse.Namespace) -> None:
    n, types = int(1_000_000 * args.scale), [muon_pairs.Muon, muon_pairs.Calibration]
    (batch,) = muon_pairs.batches(muon_pairs.load(args.muons), n, n)
    calibration = cn.to_device(muon_pairs.CALIBRATION)
    masses = muon_pairs.pair_masses(batch, calibration)
    assert muon_pairs.agrees_with_numpy(batch, masses)
    print(f"Muon pairs: a batch of {n:,} events, {len(masses.values):,} pairs")

    def tensor(array, dtype=None) -> torch.Tensor:
        return torch.tensor(array.to_numpy(), dtype=dtype, device=DEVICE)

    expected = tensor(masses.offsets, torch.int64), tensor(masses.values)
    module, events = by_hand(muon_pairs, types), cn.to_device(batch, list[list[muon_pairs.Muon]])
    columns = map(tensor, batch.flatten().flatten())
    muons = module.structs.Columns(tensor(batch.offsets, torch.int32), *columns, n)
    pair, count, fill = (module.kernels[k].forall(n) for k in ("pair_masses", "count", "fill"))

    ours = time_growing(cn.Rows[cn.f32], n, lambda out: pair(out, events, calibration), expected)
    ms = time_two_passes(
        lambda c: count(c, muons), lambda v, o: fill(v, o, muons, calibration), expected
    )
    report("count, prefix sum, fill", ms, ours)
    ms = wall_ms(lambda: [muon_pairs.pair_masses(batch, calibration) for _ in range(10)])
    report("ten batches, Arrow to Arrow (wall)", ms)
    if args.cuda_heap:
        rows = on_cuda_heap.Rows(cpp_form(muon_pairs), types, ["pair_masses"], n, "rows<int>")
        arguments = address_of(events.root), address_of(calibration.root)
        report("CUDA's heap", time_on_cuda_heap(rows, "pair_masses", n, arguments, expected), ours)


def keys(rows: Flat) -> torch.Tensor:
    """A number for each edge of a graph, in order."""
    sources = torch.repeat_interleave(rows[0].diff())
    return (sources * (len(rows[0]) - 1) + rows[1][: len(sources)]).sort().values


def keys_after(rows: Flat, changes: list[dynamic_graph.Batch]) -> torch.Tensor:
    found, n = keys(rows), len(rows[0]) - 1
    for change in changes:
        changed = torch.tensor(change.edges.astype(np.int64) @ [n, 1], device=DEVICE)
        kept = found[~torch.isin(found, changed[: change.deletions])]
        found = torch.cat([kept, changed[change.deletions :]]).unique()
    return found


def depths_by_scipy(edge_keys: torch.Tensor, n: int) -> NDArray[np.float64]:
    ends = np.divmod(edge_keys.cpu().numpy(), n)
    matrix = csr_matrix((np.ones(len(edge_keys)), ends), shape=(n, n))
    return np.nan_to_num(csgraph.dijkstra(matrix, indices=0, unweighted=True), posinf=-1)


def bench_graph(args: argparse.Namespace) -> None:
    rng, n = np.random.default_rng(0), int(1_000_000 * args.scale)
    edges = rng.integers(n, size=(10 * n, 2), dtype=np.int32)
    changes = [dynamic_graph.random_batch(edges, n, rng) for _ in range(20)]
    batches, size = list(map(cn.to_device, changes)), len(changes[0].edges)
    print(f"Graph: {n:,} vertices, {len(edges):,} edges, a batch of {size:,} changes")
    graph, module = dynamic_graph.Graph(edges, n), by_hand(dynamic_graph, [dynamic_graph.Batch])
    kernels, first = module.kernels, flat(graph.targets)
    chains = torch.zeros(n, dtype=torch.int32, device=DEVICE)
    expected = keys_after(first, changes)

    def each_batch(apply: Callable[[Nest], None]) -> float:
        def queue(batch: Nest) -> None:
            kernels.chain_changes.forall(size)(batch, chains)
            apply(batch)

        return statistics.median(kernel_ms(functools.partial(queue, batch)) for batch in batches)

    def in_place(targets: Nest) -> float:
        ms = each_batch(lambda batch: kernels.apply_changes.forall(size)(targets, batch, chains))
        assert torch.equal(keys(flat(targets)), expected)
        return ms

    ours = in_place(graph.targets)
    report("cunest, rows that start full", ours)

    room = torch.zeros(size * len(batches), dtype=torch.int32, device=DEVICE)
    copies = [(first[0].clone(), torch.cat([first[1], room])) for _ in range(2)]
    counts = torch.zeros_like(first[0])

    def rebuild(batch: Nest) -> None:
        old, (offsets, targets) = module.structs.Compressed(*copies[0], n), copies[1]
        kernels.count.forall(n)(counts, old, batch, chains)
        torch.cumsum(counts, 0, out=offsets)
        kernels.fill.forall(8 * n)(targets, offsets, old, batch, chains)
        chains.zero_()
        copies.reverse()

    report("rebuilding compressed rows", each_batch(rebuild), ours)
    assert torch.equal(keys(copies[0]), expected)
    assert np.array_equal(graph.depths_from(0), depths_by_scipy(expected, n))
    report(
        "breadth-first search (wall)", warm_median(lambda: wall_ms(lambda: graph.depths_from(0)))
    )
    if args.cuda_heap:
        rows = on_cuda_heap.Rows(
            cpp_form(dynamic_graph), [dynamic_graph.Batch], ["apply_changes"], n
        )
        rows.load(*first)
        launch = functools.partial(rows.launch, "apply_changes", size, rows.address)
        report(
            "CUDA's heap, rows that start full",
            each_batch(lambda b: launch(address_of(b.root), chains.data_ptr())),
            ours,
        )
        assert torch.equal(keys(rows.unload(torch.int32)), expected)


def bench_reading(args: argparse.Namespace) -> None:
    count = int(2**28 * args.scale)
    kernels = cn.Module(HERE / "kernels" / "reading.cu").kernels
    with cn.to_device(torch.ones(count, device=DEVICE)) as nest:
        values = torch.from_dlpack(nest.root)
        for each in (256, 16, 1):
            print(f"Reading {count:,} floats, {each} for each thread")
            sums = torch.zeros(-(-count // (each * 256)) * 256, device=DEVICE)
            times = []
            for kernel, arguments in [
                ("through_vector", [nest]),
                ("through_pointer", [values, count]),
            ]:
                sums.zero_()
                launch = functools.partial(kernels[kernel][len(sums) // 256, 256], *arguments, sums)
                times.append(warm_median(functools.partial(kernel_ms, launch)))
                assert sums.sum(dtype=torch.float64) == count
            report("cunest::vector", times[0])
            report("raw pointer", times[1], times[0])


BENCHMARKS = {
    "neighbours": bench_neighbours,
    "muons": bench_muons,
    "graph": bench_graph,
    "reading": bench_reading,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=Path, help="the default is random points")
    parser.add_argument("--muons", type=Path, help="the default is random events")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    parser.add_argument("--scale", type=float, default=1, help="of all inputs but the points")
    parser.add_argument("--no-cuda-heap", dest="cuda_heap", action="store_false")
    args = parser.parse_args()
    args.cuda_heap &= DEVICE == "cuda"
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU back end")
    if args.cuda_heap:
        plain_cuda.enlarge_heap()
    for name in args.only:
        BENCHMARKS[name](args)


if __name__ == "__main__":
    main()
