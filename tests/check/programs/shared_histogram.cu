// A histogram whose shared bins are never cleared.
// prints: bins 32 32 32 32
#include <iostream>

__device__ unsigned bins[4];

__global__ void histogram() {
    __shared__ unsigned local[4];
#ifndef FAULT
    if (threadIdx.x < 4) local[threadIdx.x] = 0;
#endif
    __syncthreads();
    atomicAdd(&local[threadIdx.x % 4], 1);  // fault: uninit-read
    __syncthreads();
    if (threadIdx.x < 4) atomicAdd(bins + threadIdx.x, local[threadIdx.x]);
}

int main() {
    histogram<<<2, 64>>>();
    unsigned counts[4];
    cudaMemcpyFromSymbol(counts, bins, sizeof(counts));
    std::cout << "bins";
    for (unsigned count : counts) std::cout << ' ' << count;
    std::cout << '\n';
}
