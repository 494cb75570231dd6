// The host reads managed memory before the kernel has ended.
// prints: 4
// says: kernel set may still be writing
#include <cstdio>

__global__ void set(int* p, int value) { p[threadIdx.x] = value; }

int main() {
    int* values;
    cudaMallocManaged(&values, 32 * sizeof(int));
    set<<<1, 32>>>(values, 4);
#ifndef FAULT
    while (cudaStreamQuery(nullptr) == cudaErrorNotReady) {
    }
#endif
    printf("%d\n", values[31]);  // fault: missing-sync
    cudaFree(values);
}
