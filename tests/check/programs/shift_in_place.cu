// Each block reads an element that the next one overwrites, though with the same value.
// prints: 0
// says: of block (0, 0, 0) read
#include <cstdio>

__global__ void shift(int* to, const int* from) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const int next = from[i + 1];
    __syncthreads();
    to[i] = next;  // fault: race
}

int main() {
    int out[130], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
#ifdef FAULT
    const int distance = 0;
#else
    const int distance = 65;
#endif
    shift<<<2, 32>>>(memory + distance, memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
