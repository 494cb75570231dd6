"""Cells whose neighbours form cycles, from a header with `<vector>` and host-only methods.

On a GPU that header needs nvcc: on the PATH, or from `pip install 'cunest[nvcc]'`.
"""

from pathlib import Path

import numpy as np

import cunest as cn

SOURCE = """
#include "cell.h"

__global__ void average(Cell* cells, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0;
    for (int k = 0; k < cells[i].degree; ++k) sum += cells[i].neighbours[k]->heat;
    cells[i].next_heat = sum / cells[i].degree;
}"""

module = cn.Module(
    SOURCE, include_dirs=[Path(__file__).parent], counts={"Cell.neighbours": "degree"}
)

n = 8
heats = np.arange(n) ** 2.0
ring = [module.structs.Cell(heat=heat, degree=2) for heat in heats]
for i, cell in enumerate(ring):
    cell.neighbours = [ring[i - 1], ring[(i + 1) % n]]

with cn.to_device(ring) as nest:
    module.kernels.average.forall(n)(nest, n)
    ring = nest.to_host()

assert ring[0].neighbours[0] is ring[-1]
assert ring[0].neighbours[1].neighbours[0] is ring[0]
averages = [cell.next_heat for cell in ring]
assert np.array_equal(averages, (np.roll(heats, 1) + np.roll(heats, -1)) / 2)
print(f"averages around the ring: {averages}")
