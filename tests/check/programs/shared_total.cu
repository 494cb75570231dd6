// One thread adds to a shared total that was never set.
// prints: total 6
// says: the shared variable 'total' (4 bytes)
#include <cstdio>

__global__ void add() {
    __shared__ int parts[4], total;
    parts[threadIdx.x] = threadIdx.x;
    __syncthreads();
    if (threadIdx.x != 0) return;
#ifndef FAULT
    total = 0;
#endif
    for (int part : parts) total += part;  // fault: uninit-read
    printf("total %d\n", total);
}

int main() {
    add<<<1, 4>>>();
    cudaDeviceSynchronize();
}
