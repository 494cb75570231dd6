// A function returns the address of its own array.
// prints: 6
// says: a function that has returned
#include <cstdio>

__device__ __noinline__ void fill(int** result, int* room, int n) {
    int own[3];
#ifdef FAULT
    room = own;
#endif
    for (int i = 0; i < n; ++i) room[i] = 2 * (i + 1);
    *result = room;
}

__global__ void use(int* out, int n) {
    int room[3], *values;
    fill(&values, room, n);
    *out = values[n - 1];  // fault: use-after-free
}

int main() {
    int out[1], *memory;
    cudaMalloc(&memory, sizeof out);
    cudaMemset(memory, 0, sizeof out);
    use<<<1, 1>>>(memory, 3);
    cudaMemcpy(out, memory, sizeof out, cudaMemcpyDeviceToHost);
    printf("%d\n", out[0]);
    cudaFree(memory);
}
