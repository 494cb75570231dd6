"""Run a kernel over the row groups of a Parquet file on a Dask cluster, with one nest for each.

    python examples/dask_row_groups.py [TRACES.parquet]

The file has a column `samples` of lists of numbers. Without one, the traces are random.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster
from numpy.typing import NDArray

import cunest as cn

LEVEL = 0.875


@dataclass
class Trace:
    samples: NDArray[np.float32]
    peaks: list[cn.i32] = field(default_factory=list)


SOURCE = """
__global__ void find_peaks(cunest::vector<Trace>& traces, float level) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= traces.size()) return;
    for (size_t j = 0; j < traces[i].samples.size(); ++j)
        if (traces[i].samples[j] > level) traces[i].peaks.push_back(j);
}"""


def find_peaks(path: Path, group: int) -> cn.Nest[list[Trace]]:
    # After the first task, the module comes from the cache on disk.
    module = cn.Module(SOURCE, types=[Trace])
    table = pq.ParquetFile(path).read_row_group(group, columns=["samples"])
    nest = cn.to_device(table, list[Trace])
    module.kernels.find_peaks.forall(len(table))(nest, LEVEL)
    return nest


def count_peaks(nest: cn.Nest[list[Trace]]) -> int:
    _, peaks = nest.root.flatten("peaks")
    return len(peaks)


def run(path: Path) -> None:
    groups = range(pq.ParquetFile(path).num_row_groups)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    no_web = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(**options, **no_web) as cluster, Client(cluster) as client:
        first, second = client.nthreads()
        nests = [client.submit(find_peaks, path, group, workers=[first]) for group in groups]
        # Counting on the other worker makes Dask move each nest.
        peaks = sum(client.gather(client.map(count_peaks, nests, workers=[second])))

    samples = pq.read_table(path)["samples"].combine_chunks().flatten().to_numpy()
    print(f"{peaks:,} peaks in {len(groups)} row groups")
    if peaks != (np.float32(samples) > LEVEL).sum():
        sys.exit("The count differs from NumPy's.")
    print("The count agrees with NumPy's.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path)
    if path := parser.parse_args().file:
        return run(path.resolve())
    rng = np.random.default_rng(0)
    traces = [rng.random(rng.integers(50), np.float32) for _ in range(4000)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "traces.parquet"
        pq.write_table(pa.table({"samples": traces}), path, row_group_size=1000)
        run(path)


if __name__ == "__main__":
    main()
