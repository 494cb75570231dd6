// The host passes a __device__ array by name, which gives the address of a stand-in.
// prints: last 49
#include <cstdio>

__device__ int squares[8];

__global__ void fill(int* out) {
    out[threadIdx.x] = threadIdx.x * threadIdx.x;  // fault: device-deref
}

int main() {
    int* target = squares;
#ifndef FAULT
    cudaGetSymbolAddress((void**)&target, squares);
#endif
    fill<<<1, 8>>>(target);
    int last = 0;
    cudaMemcpy(&last, target + 7, sizeof last, cudaMemcpyDeviceToHost);
    printf("last %d\n", last);
}
