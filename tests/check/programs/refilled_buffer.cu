// A pinned buffer is filled again while its upload may still be running.
// prints: 3
// says: cudaMemcpyAsync may still be reading
#include <cstdio>

int main() {
    int *staging, *values, last;
    cudaEvent_t sent;
    cudaEventCreate(&sent);
    cudaMallocHost(&staging, sizeof(int));
    cudaMalloc(&values, 4 * sizeof(int));
    for (int i = 0; i < 4; ++i) {
#ifndef FAULT
        cudaEventSynchronize(sent);
#endif
        *staging = i;  // fault: missing-sync
        cudaMemcpyAsync(values + i, staging, sizeof(int), cudaMemcpyHostToDevice);
        cudaEventRecord(sent);
    }
    cudaMemcpy(&last, values + 3, sizeof last, cudaMemcpyDeviceToHost);
    printf("%d\n", last);
    cudaFree(values);
    cudaFreeHost(staging);
}
