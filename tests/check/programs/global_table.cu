// A kernel is given a constant table of the host's.
// prints: prime 7
// says: the host variable 'primes'
#include <cstdio>

const int primes[] = {2, 3, 5, 7};

__device__ int pick(int i) {
    static const int order[] = {3, 2, 1, 0};
    return order[i];
}

__global__ void show(const int* table, int, const char* = nullptr) {
    printf("%s %d\n", "prime", table[pick(threadIdx.x)]);  // fault: device-deref
}

int main() {
    int* copy;
    cudaMalloc(&copy, sizeof primes);
    cudaMemcpy(copy, primes, sizeof primes, cudaMemcpyHostToDevice);
#ifdef FAULT
    show<<<1, 1>>>(primes, 0);
#else
    show<<<1, 1>>>(copy, 0);
#endif
    cudaDeviceSynchronize();
    cudaFree(copy);
}
