// The pointer that is freed has been moved along the block.
// prints: tail 3
// says: at offset 12 of a device block
#include <cstdio>

int main() {
    int* base;
    cudaMalloc((void**)&base, 4 * sizeof(int));
    int* cursor = base;
    for (int i = 0; i < 4; ++i) {
        cursor = base + i;
        cudaMemcpy(cursor, &i, sizeof i, cudaMemcpyHostToDevice);
    }
    int tail;
    cudaMemcpy(&tail, cursor, sizeof tail, cudaMemcpyDeviceToHost);
    printf("tail %d\n", tail);
#ifndef FAULT
    cursor = base;
#endif
    cudaFree(cursor);  // fault: invalid-free
}
