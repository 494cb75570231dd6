// The last block to take a ticket adds up what the others wrote. It needs their fences.
// prints: 2016
// says: No barrier spans blocks
#include <cstdio>

__global__ void sum(int* result, volatile int* parts, unsigned* tickets) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
        parts[blockIdx.x] = blockIdx.x;
#ifndef FAULT
        __threadfence();
#endif
        is_last = atomicInc(tickets, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (!is_last || threadIdx.x >= gridDim.x) return;
    atomicAdd(result, parts[threadIdx.x]);  // fault: race
    if (threadIdx.x == 1) *tickets = 0;
}

int main() {
    int out[66], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    sum<<<64, 512>>>(memory, memory + 2, (unsigned*)memory + 1);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
