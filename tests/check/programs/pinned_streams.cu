// Chunks go through two streams, and the pinned buffer is then given to free.
// prints: ends 1 512 timed 1
// says: cudaFreeHost
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

__global__ void increment(int* chunk, int by = 1) { chunk[threadIdx.x] += by; }

int main() {
    const int chunk = 256;
    int *host, *device;
    cudaHostAlloc(&host, 2 * chunk * sizeof(int), cudaHostAllocDefault);
    cudaMalloc(&device, 2 * chunk * sizeof(int));
    for (int i = 0; i < 2 * chunk; ++i) host[i] = i;
    cudaStream_t streams[2];
    cudaEvent_t start, stop;
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    cudaEventRecord(start);
    for (int s = 0; s < 2; ++s) {
        cudaStreamCreate(&streams[s]);
        int *h = host + s * chunk, *d = device + s * chunk;
        cudaMemcpyAsync(d, h, chunk * sizeof(int), cudaMemcpyHostToDevice, streams[s]);
        increment<<<1, chunk, 0, streams[s]>>>(d);
        cudaMemcpyAsync(h, d, chunk * sizeof(int), cudaMemcpyDeviceToHost, streams[s]);
    }
    cudaEventRecord(stop);
    cudaEventSynchronize(stop);
    float ms = -1;
    cudaEventElapsedTime(&ms, start, stop);
    printf("ends %d %d timed %d\n", host[0], host[2 * chunk - 1], ms >= 0);
    for (cudaStream_t stream : streams) cudaStreamDestroy(stream);
    cudaFree(device);
#ifdef FAULT
    free(host);  // fault: invalid-free
#else
    cudaFreeHost(host);
#endif
}
