// A fence passes on only those writes of other threads that a barrier has put before it.
// prints: 64
#include <cstdio>

__global__ void count(int* result, volatile int* marks, int* tickets) {
    marks[blockIdx.x * 32 + threadIdx.x] = 1;
#ifndef FAULT
    __syncthreads();
#endif
    if (threadIdx.x != 31) return;
    __threadfence();
    if (atomicAdd(tickets, 1) != 1) return;
    __threadfence();
    int total = 0;
    for (int i = 0; i < 64; ++i) total += marks[i];  // fault: race
    *result = total;
}

int main() {
    int out[66], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    count<<<2, 32>>>(memory, memory + 2, memory + 1);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
