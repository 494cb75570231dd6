"""An array of structs with a bare `int*` and no length field.

A kernel allocates each inner array at its own size. cunest knows the size of every block, so
`to_host` gives exactly those elements, and closing the nest frees them all.
"""

import cunest as cn

SOURCE = """
struct Row { int* values; };

__global__ void fill(Row* rows, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int length = i % 7 + 1;
    if (i % 2) rows[i].values = (int*)malloc(length * sizeof(int));
    else cudaMalloc(&rows[i].values, length * sizeof(int));
    for (int j = 0; j < length; ++j) rows[i].values[j] = 10 * i + j;
}"""

module = cn.Module(SOURCE)
n = 1000

with cn.zeros(module.structs.Row, n) as nest:
    module.kernels.fill.forall(n)(nest, n)
    rows = nest.to_host()
    blocks = nest.stats().live_blocks

for i, row in enumerate(rows):
    assert row.values.tolist() == [10 * i + j for j in range(i % 7 + 1)]
assert cn.memory_in_use() == 0
print(f"rows[3].values is {rows[3].values}; closing the nest freed {blocks} blocks")
