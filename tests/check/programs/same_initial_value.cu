// Every thread sets a shared value and reads it. That is sound while all set the same.
// prints: 5
#include <cstdio>

__global__ void spread(int* out, int n) {
    __shared__ volatile int limit;
#ifdef FAULT
    n += threadIdx.x;
#endif
    limit = n;  // fault: race
    out[threadIdx.x] = limit;
}

int main() {
    int out[64], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    spread<<<1, 64>>>(memory, 5);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[63]);
    cudaFree(memory);
}
