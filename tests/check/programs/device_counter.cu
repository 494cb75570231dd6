// The host reads a __device__ variable as if it were its own.
// prints: evens 50
// says: the device variable 'evens'
#include <stdio.h>

__device__ int evens;

__global__ void count(int n) {
    if (threadIdx.x < n && threadIdx.x % 2 == 0) atomicAdd(&evens, 1);
}

int main() {
    count<<<1, 128>>>(100);
    cudaDeviceSynchronize();
    int result;
#ifdef FAULT
    result = evens;  // fault: host-deref
#else
    cudaMemcpyFromSymbol(&result, evens, sizeof result);
#endif
    printf("evens %d\n", result);
}
