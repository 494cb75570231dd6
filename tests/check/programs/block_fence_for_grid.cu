// A fence for the block does not order another block's reads.
// prints: 2
#include <cstdio>

__global__ void add(volatile int* total, int* lock) {
    while (atomicCAS(lock, 0, 1) != 0) {
    }
    const int seen = *total;  // fault: race
    *total = seen + 1;
#ifdef FAULT
    __threadfence_block();
#else
    __threadfence();
#endif
    atomicExch(lock, 0);
}

int main() {
    int out[2], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    add<<<2, 1>>>(memory, memory + 1);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
