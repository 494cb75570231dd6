// An asynchronous copy to pageable memory waits for its stream, but for no other.
// prints: 6
#include <cstdio>

__global__ void set(int* p, int value) { p[threadIdx.x] = value; }

int main() {
    cudaStream_t first, second;
    cudaStreamCreate(&first), cudaStreamCreate(&second);
    int *values, *pinned, result;
    cudaMalloc(&values, sizeof(int));
    cudaMallocHost(&pinned, sizeof(int));
    set<<<1, 1, 0, first>>>(pinned, 1);
    set<<<1, 1, 0, first>>>(values, 5);
#ifdef FAULT
    first = second;
#endif
    cudaMemcpyAsync(&result, values, sizeof result, cudaMemcpyDefault, first);  // fault: missing-sync
    printf("%d\n", result + *pinned);
    cudaFree(values);
    cudaFreeHost(pinned);
}
