"""The time to make a module and look up its kernel and struct: compiled, and then from the cache.

    python benchmarks/module_load.py

Each load is the first of a new process that has already used a nest, so the device is open and
cunest's own kernels are loaded.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import cunest as cn

SOURCE = """
struct Matrix { int rows, cols; float* data; };
__global__ void fill(Matrix* m, int rows, int cols) {
    *m = {rows, cols, new float[rows * cols]};
    for (int i = 0; i < rows * cols; ++i) m->data[i] = i;
}"""


def load() -> float:
    cn.zeros(int).stats()
    start = time.perf_counter()
    module = cn.Module(SOURCE, counts={"Matrix.data": "rows * cols"})
    fill, matrix = module.kernels.fill, module.structs.Matrix
    elapsed = time.perf_counter() - start
    with cn.zeros(matrix) as nest:
        fill[1, 1](nest, 2, 3)
        assert nest.to_host().data.tolist() == list(range(6))
    return elapsed * 1e3


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"CUNEST_CACHE_DIR": folder}
        command = [sys.executable, __file__, "--once"]
        cold, *cached = (float(subprocess.check_output(command, env=env)) for _ in range(6))
    print(f"on {cn.backend()}, with an empty cache{cold:9,.0f} ms")
    print(f"cached, median of {len(cached)}{statistics.median(cached):16,.1f} ms")


if __name__ == "__main__":
    print(load()) if "--once" in sys.argv else main()
