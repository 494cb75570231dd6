// A failed cudaMalloc goes unnoticed.
// prints: fell back 1
// says: The allocation of 1,125,899,906,842,624 bytes
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cstdio>

namespace cg = cooperative_groups;

__global__ void count(int* out) {
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    const int sum = cg::reduce(tile, 1, cg::plus<int>());
    if (tile.thread_rank() == 0) out[tile.meta_group_rank()] = sum;  // fault: null-deref
}

int main() {
    int *out = nullptr, sums[2] = {};
    const cudaError_t error = cudaMalloc(&out, size_t(1) << 50);
#ifndef FAULT
    if (error == cudaErrorMemoryAllocation) cudaMalloc(&out, sizeof sums);
#endif
    count<<<1, 32>>>(out);
    cudaMemcpy(sums, out, sizeof sums, cudaMemcpyDeviceToHost);
    printf("fell back %d\n", error != cudaSuccess && sums[0] == 16 && sums[1] == 16);
    cudaFree(out);
}
