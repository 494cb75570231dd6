// A __syncwarp where two warps exchange data.
// prints: 32
// says: Put __syncthreads() between them.
#include <cstdio>

__global__ void exchange(int* out) {
    __shared__ int values[64];
    values[threadIdx.x] = threadIdx.x;
#ifdef FAULT
    __syncwarp();
#else
    __syncthreads();
#endif
    if (threadIdx.x == 63) *out = values[31] + 1;  // fault: race
}

int main() {
    int out[1], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    exchange<<<1, 64>>>(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
