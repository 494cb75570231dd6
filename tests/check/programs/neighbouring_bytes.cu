// Threads may write different bytes of one word, but not different bits of one byte.
// prints: 16843009
#include <cstdio>

__global__ void mark(unsigned char* flags) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifndef FAULT
    flags[i] += 1;
#else
    flags[i / 8] |= 1 << i % 8;  // fault: race
#endif
}

int main() {
    int out[15000], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    mark<<<20000, 3>>>((unsigned char*)memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[14999]);
    cudaFree(memory);
}
