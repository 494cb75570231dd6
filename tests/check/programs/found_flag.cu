// Many threads may store one value, but not different ones.
// prints: 1
// says: use an atomic
#include <cstdio>

__global__ void find(int* found) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef FAULT
    const int value = i;
#else
    const int value = 1;
#endif
    if (i % 7 == 3) *found = value;  // fault: race
}

int main() {
    int out[1], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    find<<<1024, 256>>>(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
