// A capture forks into two streams, which must not write the same elements.
// prints: 9
#include <cstdio>

__global__ void add(int* p, int value) { p[threadIdx.x] += value; }  // fault: missing-sync

void launch(int* values) {
    cudaStream_t first, second;
    cudaStreamCreate(&first), cudaStreamCreate(&second);
    cudaEvent_t forked, joined;
    cudaEventCreate(&forked), cudaEventCreate(&joined);
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
    cudaEventRecord(forked, first);
    add<<<1, 32, 0, first>>>(values, 1);
#ifndef FAULT
    cudaEventRecord(forked, first);
#endif
    cudaStreamWaitEvent(second, forked);
    add<<<1, 32, 0, second>>>(values, 2);
    cudaEventRecord(joined, second);
    cudaStreamWaitEvent(first, joined);
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaStreamEndCapture(first, &graph);
    cudaGraphInstantiate(&ready, graph, nullptr, nullptr, 0);
    for (int i = 0; i < 3; ++i) cudaGraphLaunch(ready, i % 2 ? second : first);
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
