// A lock that is released without a fence protects nothing.
// prints: 512
#include <cstdio>

__global__ void add(volatile int* total, int* lock) {
    if (threadIdx.x % 32 != 0) return;
    while (atomicCAS(lock, 0, 1) != 0) {
    }
#ifndef FAULT
    __threadfence();
#endif
    *total = *total + 1;  // fault: race
#ifndef FAULT
    __threadfence();
#endif
    atomicExch(lock, 0);
}

int main() {
    int out[2], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    add<<<128, 256>>>(memory, memory + 1);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0] / 2);
    cudaFree(memory);
}
