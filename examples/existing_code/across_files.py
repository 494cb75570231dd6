"""One array is allocated and zeroed in one file, printed in a second, and freed by another module.

All modules share one heap, so any of their kernels may free any block.
"""

from pathlib import Path

import cunest as cn

HERE = Path(__file__).parent

FREE = """
#include "array.cuh"

__global__ void discard(Array* array) {
    free(array->values);
    *array = {};
}"""

linked = cn.Module(HERE / "array_make.cu", HERE / "array_show.cu")
other = cn.Module(FREE, include_dirs=[HERE])

with cn.zeros(linked.structs.Array) as nest:
    empty = nest.stats().live_bytes
    linked.kernels.make[1, 1](nest, 5)
    linked.kernels.show[1, 1](nest)
    assert nest.to_host().values.tolist() == [0] * 5
    assert nest.stats().live_bytes == empty + 5 * 4

    other.kernels.discard[1, 1](nest)
    assert nest.to_host().values is None
    assert nest.stats().live_bytes == empty
