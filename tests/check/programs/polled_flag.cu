// One warp waits on a volatile flag for another's data, which needs a fence before the flag.
// prints: 42
#include <cstdio>

__global__ void hand_over(int* out, volatile int* data, volatile int* flag) {
    if (threadIdx.x == 32) {
        *data = 42;
#ifndef FAULT
        __threadfence();
#endif
        *flag = 1;
    } else if (threadIdx.x == 0) {
        while (*flag == 0) {
        }
        *out = *data;  // fault: race
    }
}

int main() {
    int out[3], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    hand_over<<<1, 64>>>(memory, memory + 1, memory + 2);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
