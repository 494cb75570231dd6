// Every thread frees the buffer that its block shares.
// prints: block sum 496
#include <cstdio>
#include <cstdlib>

__global__ void work() {
    __shared__ int* scratch;
    if (threadIdx.x == 0) scratch = (int*)malloc(blockDim.x * sizeof(int));
    __syncthreads();
    if (!scratch) return;
    scratch[threadIdx.x] = threadIdx.x;
    __syncthreads();
    if (threadIdx.x == 0) {
        int sum = 0;
        for (int i = 0; i < blockDim.x; ++i) sum += scratch[i];
        printf("block sum %d\n", sum);
    }
    __syncthreads();
#ifndef FAULT
    if (threadIdx.x == 0)
#endif
        free(scratch);  // fault: double-free
}

int main() {
    work<<<1, 32>>>();
    cudaDeviceSynchronize();
}
