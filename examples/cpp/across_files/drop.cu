#include "squares.h"

__global__ void release(long* squares) { free(squares); }

// cudaFree(squares) would do too.
void squares_drop(long* squares) {
    release<<<1, 1>>>(squares);
    cudaDeviceSynchronize();
}
