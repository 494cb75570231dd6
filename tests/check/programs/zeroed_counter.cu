// A shared counter is zeroed by one thread while the others may be adding to it.
// prints: 128
// says: the shared variable 'total'
#include <cstdio>

__global__ void count(int* out) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 0;
#ifndef FAULT
    __syncthreads();
#endif
    atomicAdd(&total, 1);  // fault: race
    __syncthreads();
    if (threadIdx.x == 0) *out = total;
}

int main() {
    int out[1], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    count<<<1, 128>>>(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
