// Threads that have returned are no fault. Threads at the next barrier are.
// prints: 3
// says: the other barrier is at
#include <cstdio>

__global__ void pass(int* out, int n) {
    __shared__ int value;
#ifndef FAULT
    if (threadIdx.x >= n) return;
#endif
    if (threadIdx.x < n) {
        if (threadIdx.x == 0) value = 3;
        __syncthreads();
        out[threadIdx.x] = value;
    }
    __syncthreads();  // fault: bad-barrier
}

int main() {
    int out[40], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    pass<<<1, 64>>>(memory, 40);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[39]);
    cudaFree(memory);
}
