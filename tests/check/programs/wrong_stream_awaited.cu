// The host waits for one stream, and reads what the other writes.
// prints: 2
#include <cstdio>

__global__ void set(int* p, int value) { p[threadIdx.x] = value; }

int main() {
    cudaStream_t first, second;
    cudaStreamCreate(&first), cudaStreamCreate(&second);
    int* values;
    cudaMallocHost(&values, 2 * sizeof(int));
    set<<<1, 1, 0, first>>>(values, 1);
    set<<<1, 1, 0, second>>>(values + 1, 2);
#ifdef FAULT
    cudaStreamSynchronize(first);
#else
    cudaStreamSynchronize(second);
#endif
    printf("%d\n", values[1]);  // fault: missing-sync
    cudaFreeHost(values);
}
