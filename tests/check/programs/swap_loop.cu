// A plain read may start a compare-and-swap loop, but a plain store may not end it.
// prints: 999
#include <cstdio>

__global__ void greatest(int* best) {
    const int mine = (blockIdx.x * blockDim.x + threadIdx.x) % 1000;
    int old = *best;  // fault: race
#ifdef FAULT
    if (old <= mine) *best = mine + 1;
#else
    for (int seen; old < mine; old = seen) {
        if ((seen = atomicCAS(best, old, mine)) == old) break;
    }
#endif
}

int main() {
    int out[1], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    greatest<<<256, 256>>>(memory);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
