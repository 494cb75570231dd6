// A download is longer than the array on the host's stack.
// prints: first 0
// says: a host buffer (16 bytes)
#include <cstdio>

int main() {
#ifdef FAULT
    int results[4];
#else
    int results[8];
#endif
    int* device;
    cudaMalloc(&device, 8 * sizeof(int));
    cudaMemset(device, 0, 8 * sizeof(int));
    cudaMemcpy(results, device, 8 * sizeof(int), cudaMemcpyDeviceToHost);  // fault: out-of-bounds
    printf("first %d\n", results[0]);
    cudaFree(device);
}
