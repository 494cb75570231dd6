// A kernel uses a host buffer after it has been unregistered.
// prints: first 42
#include <cstdio>
#include <cstdlib>

__global__ void answer(int* out) {
    *out = 42;  // fault: device-deref
}

int main() {
    int *host = (int*)aligned_alloc(4096, 4096), *mapped;
    cudaHostRegister(host, 4096, cudaHostRegisterMapped);
    cudaHostGetDevicePointer(&mapped, host, 0);
#ifdef FAULT
    cudaHostUnregister(host);
#endif
    answer<<<1, 1>>>(mapped);
    cudaDeviceSynchronize();
    printf("first %d\n", *host);
    cudaHostUnregister(host);
    free(host);
}
