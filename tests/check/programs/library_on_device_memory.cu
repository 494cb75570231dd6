// The host clears device memory with the C library.
// prints: cleared 0
// says: memset wrote 64 bytes
#include <cstdio>
#include <cstring>

int main() {
    long *device, first = 1;
    cudaMalloc(&device, 64);
#ifdef FAULT
    memset(device, 0, 64);  // fault: host-deref
#else
    cudaMemset(device, 0, 64);
#endif
    cudaMemcpy(&first, device, sizeof first, cudaMemcpyDeviceToHost);
    printf("cleared %ld\n", first);
    cudaFree(device);
}
