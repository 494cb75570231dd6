// Two streams may share a block, and read the same input, if their outputs are apart.
// prints: 9
#include <cstdio>

__global__ void add(int* to, const int* from) {
    to[threadIdx.x] += *from + 9;  // fault: missing-sync
}

void launch(int* values) {
    cudaStream_t first, second;
    cudaStreamCreate(&first), cudaStreamCreate(&second);
#ifdef FAULT
    const int half = 31;
#else
    const int half = 32;
#endif
    add<<<1, 32, 0, first>>>(values, values + 64);
    add<<<1, 32, 0, second>>>(values + half, values + 64);
}

int main() {
    int out[65], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    launch(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[63]);
    cudaFree(memory);
}
