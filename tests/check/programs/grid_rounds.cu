// Blocks exchange values in rounds, which takes two grid barriers in each.
// prints: 5
#include <cooperative_groups.h>

#include <cstdio>

__global__ void rotate(int* values) {
    const auto grid = cooperative_groups::this_grid();
    const int i = grid.thread_rank(), n = grid.size();
    for (int round = 0; round < 5; ++round) {
        const int next = values[(i + 32) % n] + 1;  // fault: race
        grid.sync();
        values[i] = next;  // or here
#ifndef FAULT
        grid.sync();
#endif
    }
}

int main() {
    int out[128], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    void* arguments[] = {&memory};
    cudaLaunchCooperativeKernel(rotate, 4, 32, arguments);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[127]);
    cudaFree(memory);
}
