// A kernel frees a block that the host allocated.
// prints: released
#include <cstdio>

__global__ void release(double* buffer) {
    free(buffer);  // fault: invalid-free
}

int main() {
    double* buffer;
    cudaMalloc(&buffer, 64 * sizeof(double));
#ifdef FAULT
    release<<<1, 1>>>(buffer);
#else
    release<<<1, 1>>>(NULL);
    cudaFree(buffer);
#endif
    cudaDeviceSynchronize();
    puts("released");
}
