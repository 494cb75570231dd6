// A graph that is built node by node lacks an edge.
// prints: 1007
#include <cstdio>

__global__ void add(int* p, int value) { p[threadIdx.x] += value; }  // fault: missing-sync

void launch(int* values) {
    cudaGraph_t graph;
    cudaGraphNode_t fill, sum;
    cudaGraphExec_t ready;
    cudaGraphCreate(&graph, 0);
    const cudaMemsetParams filling{values, 0, 1000, sizeof(int), 32, 1};
    cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &filling);
    int step = 2;
    void* arguments[] = {&values, &step};
    const cudaKernelNodeParams adding{(void*)add, 1, 32, 0, arguments, nullptr};
#ifdef FAULT
    cudaGraphAddKernelNode(&sum, graph, nullptr, 0, &adding);
#else
    cudaGraphAddKernelNode(&sum, graph, &fill, 1, &adding);
#endif
    cudaGraphInstantiate(&ready, graph);
    step = 7;
    cudaGraphExecKernelNodeSetParams(ready, sum, &adding);
    cudaGraphLaunch(ready, nullptr);
    cudaGraphExecDestroy(ready);
    cudaGraphDestroy(graph);
}

int main() {
    int out[32], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    launch(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[31]);
    cudaFree(memory);
}
