// Within a block, a fence for the block is enough.
// prints: 4
#include <cstdio>

__global__ void add(int* out) {
    __shared__ int lock;
    __shared__ volatile int total;
    if (threadIdx.x == 0) lock = total = 0;
    __syncthreads();
    if (threadIdx.x % 32 == 0) {
        while (atomicCAS(&lock, 0, 1) != 0) {
        }
        total = total + 1;  // fault: race
#ifndef FAULT
        __threadfence_block();
#endif
        atomicExch(&lock, 0);
    }
    __syncthreads();
    if (threadIdx.x == 0) *out = total;
}

int main() {
    int out[1], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    add<<<1, 128>>>(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
