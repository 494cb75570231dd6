// A __syncwarp orders only the lanes of its mask.
// prints: 1
#include <cstdio>

__global__ void swap(int* out) {
    __shared__ int values[32];
    const int lane = threadIdx.x;
    values[lane] = lane;
    __syncwarp();
#ifdef FAULT
    const int partner = lane ^ 16;
#else
    const int partner = lane ^ 1;
#endif
    const int other = values[partner];  // fault: race
    __syncwarp(lane < 16 ? 0xffffu : 0xffff0000u);
    values[lane] = other;  // or here
    out[lane] = other;
}

int main() {
    int out[32], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    swap<<<1, 32>>>(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
