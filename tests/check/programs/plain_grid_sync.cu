// A grid can only synchronise in a cooperative launch.
// prints: 1
// says: cudaLaunchCooperativeKernel
#include <cooperative_groups.h>

#include <cstdio>

__global__ void meet(int* out) {
    cooperative_groups::this_grid().sync();  // fault: bad-barrier
    *out = 1;
}

void launch(int* out) {
#ifdef FAULT
    meet<<<2, 32>>>(out);
#else
    void* arguments[] = {&out};
    cudaLaunchCooperativeKernel(meet, 2, 32, arguments);
#endif
}

int main() {
    int out[1], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    launch(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
