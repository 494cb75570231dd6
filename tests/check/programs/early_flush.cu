// A shared histogram is read before all have added to it.
// prints: 32
#include <cstdio>

__global__ void count(int* out) {
    __shared__ int bins[4];
    if (threadIdx.x < 4) bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[(threadIdx.x + 1) % 4], 1);  // fault: race
#ifndef FAULT
    __syncthreads();
#endif
    if (threadIdx.x < 1) out[threadIdx.x] = bins[threadIdx.x];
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
