"""A matrix struct goes up, is changed and comes back: as one block, and as a `float**`."""

import numpy as np

import cunest as cn

SOURCE = """
struct Matrix { int rows, cols; float* data; };
struct RowMatrix { int rows, cols; float** data; };

__global__ void add_row_number(Matrix* m) {
    int i = blockIdx.x, j = threadIdx.x;
    m->data[i * m->cols + j] += i;
}

__global__ void add_column_number(RowMatrix* m) {
    int i = blockIdx.x, j = threadIdx.x;
    m->data[i][j] += j;
}"""

module = cn.Module(
    SOURCE, counts={"Matrix.data": "rows * cols", "RowMatrix.data": ("rows", "cols")}
)
rows, cols = 2, 3
start = np.ones((rows, cols), np.float32)

with cn.to_device(module.structs.Matrix(rows, cols, start.ravel())) as nest:
    module.kernels.add_row_number[rows, cols](nest)
    flat = nest.to_host().data.reshape(rows, cols)

with cn.to_device(module.structs.RowMatrix(rows, cols, list(flat))) as nest:
    module.kernels.add_column_number[rows, cols](nest)
    result = np.array(nest.to_host().data)

assert np.array_equal(result, start + np.indices((rows, cols)).sum(axis=0))
print(result)
