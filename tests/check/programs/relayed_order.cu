// Order passes from lane to lane through two different masks.
// prints: 7
#include <cstdio>

__global__ void relay(int* out) {
    __shared__ int value;
    const int lane = threadIdx.x;
    if (lane == 0) value = 7;
#ifndef FAULT
    if (lane < 2) __syncwarp(3);
#endif
    if (lane > 0) __syncwarp(6);
    if (lane == 2) *out = value;  // fault: race
}

int main() {
    int out[1], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    relay<<<1, 3>>>(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
