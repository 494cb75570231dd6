"""Creates, launches on and closes many nests, and checks that memory stays flat.

    python tests/soak.py --cycles 1000000

Every tenth cycle also records a graph, whose replays grow a map and erase from it.
"""

import argparse
import ctypes
import time
from pathlib import Path

import probes
from support import ON_GPU

import cunest as cn

SOURCE = """
using Lists = cunest::map<int64_t, cunest::vector<int64_t>>;
__global__ void push(cunest::vector<int64_t>& items) { items.push_back(items[0] + 1); }
__global__ void file(Lists& lists, int64_t item) { lists[threadIdx.x].push_back(item); }
__global__ void drop(Lists& lists) { lists.erase(2 * threadIdx.x); }
"""
MIB = 1 << 20


def footprint():
    """Bytes of host memory, of the pool, and of the whole GPU."""
    cn.trim()
    in_use = 0
    if ON_GPU:
        from driver import call, cu

        free, total = call(cu.cuMemGetInfo)
        in_use = total - free
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4096
    return resident, probes.committed_bytes(), in_use


def replay(kernels, item, verify):
    nest = cn.to_device({1: [0]})
    with cn.Graph() as step:
        kernels.file[1, 40](nest, item)
        kernels.drop[1, 20](nest)
    step.launch()
    step.launch()
    if verify:
        assert nest.to_host() == {key: [0] * (key == 1) + [item, item] for key in range(1, 40, 2)}
        assert nest.leaks() == []
    nest.close()


def cycle(kernels, count):
    push = kernels.push[1, 1]
    for i in range(count):
        nest = cn.to_device([i])
        push(nest)
        if i % 1000 == 0:
            assert nest.to_host() == [i, i + 1]
        nest.close()
        if i % 10 == 0:
            replay(kernels, i, verify=i % 1000 == 0)
    cn.synchronize()


def pin_all_staging_buffers():
    """Uploads add to these whenever a GPU lags, up to a bound. A large download reaches it."""
    with cn.to_device([bytes(1 << 15)] * 5_000) as nest:
        nest.to_host()
    ctypes.CDLL(None).malloc_trim(0)  # or a leak could hide in the pages that this has freed


def growth(cycles):
    """How each figure of `footprint` changes over that many cycles, once warm."""
    kernels = cn.Module(SOURCE).kernels
    if ON_GPU:
        pin_all_staging_buffers()
    cycle(kernels, cycles // 5)
    before = footprint()
    cycle(kernels, cycles)
    return [after - first for after, first in zip(footprint(), before, strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cycles", type=int, default=1_000_000)
    cycles, start = parser.parse_args().cycles, time.perf_counter()
    host, pool, gpu = (nbytes / MIB for nbytes in growth(cycles))
    print(f"{cycles:,} cycles on {cn.backend()} in {time.perf_counter() - start:.0f} s")
    print(f"growth in MiB: host {host:+.1f}, pool {pool:+.1f}, whole GPU {gpu:+.1f}")
    raise SystemExit(max(host, pool, gpu) > 8)
