// The compiler gives this store no hook of its own.
// prints: 256
#include <cstdio>

__global__ void count(int* total) {
#ifndef FAULT
    atomicAdd(total, 1);
#else
    ++*total;  // fault: race
#endif
}

int main() {
    int out[1], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    count<<<4, 64>>>(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
