#include "squares.h"

// CUDA refuses this copy from its own heap.
long squares_read(const long* squares, int index) {
    long square = 0;
    cudaMemcpy(&square, squares + index, sizeof square, cudaMemcpyDeviceToHost);
    return square;
}
