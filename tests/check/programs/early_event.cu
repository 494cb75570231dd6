// An event orders only the work that was queued before it was recorded.
// prints: 3
// says: the other work was queued at
#include <cstdio>

__global__ void set(int* p, int value) { p[threadIdx.x] = value; }

__global__ void add(int* p, int value) { p[threadIdx.x] += value; }  // fault: missing-sync

void launch(int* values) {
    cudaStream_t first, second;
    cudaStreamCreate(&first), cudaStreamCreate(&second);
    cudaEvent_t done;
    cudaEventCreate(&done);
    cudaEventRecord(done, first);
    set<<<1, 32, 0, first>>>(values, 1);
#ifndef FAULT
    cudaEventRecord(done, first);
#endif
    cudaStreamWaitEvent(second, done);
    add<<<1, 32, 0, second>>>(values, 2);
}

int main() {
    int out[32], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    launch(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
