// A kernel launches a child with one thread too many.
// prints: filled 3 3
#include <cstdio>

__global__ void child(int* row, int value) {
    row[threadIdx.x] = value;  // fault: out-of-bounds
}

__global__ void parent(int* row, int n) {
#ifdef FAULT
    ++n;
#endif
    child<<<1, n>>>(row, 3);
}

int main() {
    int *row, host[16];
    cudaMalloc(&row, sizeof host);
    parent<<<1, 1>>>(row, 16);
    cudaMemcpy(host, row, sizeof host, cudaMemcpyDeviceToHost);
    printf("filled %d %d\n", host[0], host[15]);
    cudaFree(row);
}
