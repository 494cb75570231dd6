// The heap's limit is raised too late, after a kernel has used the heap.
// prints: refused 1
// prints: built 1
#include <cstdio>

__global__ void probe() {
    void* p = malloc(size_t(1) << 30);
    printf("refused %d\n", p == nullptr);
    free(p);
}

__device__ char* volatile buffer;

__global__ void build() {
    buffer = new char[16 << 20];  // fault: heap-exhausted
    buffer[12345] = 1;
    printf("built %d\n", buffer[12345]);
    delete[] buffer;
}

int main() {
#ifndef FAULT
    cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20);
#endif
    probe<<<1, 1>>>();
    cudaDeviceSynchronize();
    cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20);
    build<<<1, 1>>>();
    cudaDeviceSynchronize();
}
