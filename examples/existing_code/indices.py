"""The same rows with an index in place of the pointer, and -1 for none.

The rows and the array that they share are one struct, so they travel together in one nest.
"""

import numpy as np

import cunest as cn

SOURCE = """
struct Row { int start, length, sum; };
struct Table { Row* rows; int n_rows; int* values; };

__global__ void sum_rows(Table& table) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= table.n_rows) return;
    Row& row = table.rows[i];
    if (row.start == -1) return;
    for (int j = 0; j < row.length; ++j) row.sum += table.values[row.start + j];
}"""

module = cn.Module(SOURCE, counts={"Table.rows": "n_rows"})
Row, Table = module.structs.Row, module.structs.Table

lists = [[1, 2, 3], None, [40], None, [5, 6]]
values: list[int] = []
rows = []
for items in lists:
    rows.append(Row(start=-1) if items is None else Row(start=len(values), length=len(items)))
    values += items or []

with cn.to_device(Table(rows=rows, n_rows=len(rows), values=np.array(values))) as nest:
    module.kernels.sum_rows.forall(len(rows))(nest)
    table = nest.to_host()

sums = [row.sum for row in table.rows]
assert sums == [sum(items or []) for items in lists]
print(f"the sums are {sums}")
