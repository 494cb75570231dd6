// Only a blocking stream waits for a fill in the default stream.
// prints: 2
// says: cudaMemset in another stream
#include <cstdio>

__global__ void add(int* p, int value) { p[threadIdx.x] += value; }  // fault: missing-sync

void launch(int* values) {
    cudaStream_t stream;
#ifdef FAULT
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
#else
    cudaStreamCreate(&stream);
#endif
    cudaMemset(values, 0, 32 * sizeof(int));
    add<<<1, 32, 0, stream>>>(values, 2);
    cudaStreamDestroy(stream);
}

int main() {
    int out[32], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    launch(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
