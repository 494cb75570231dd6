// The mask of a shuffle leaves out half of the lanes that call it.
// prints: 1
// says: 0x0000ffff
#include <cstdio>

__global__ void pass(int* out) {
#ifdef FAULT
    const unsigned mask = 0xffff;
#else
    const unsigned mask = 0xffffffff;
#endif
    out[threadIdx.x] = __shfl_xor_sync(mask, threadIdx.x, 1);  // fault: bad-barrier
}

int main() {
    int out[32], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    pass<<<1, 32>>>(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
