#include "squares.h"

static __device__ long* made;

__global__ void allocate(int count) { made = static_cast<long*>(malloc(count * sizeof(long))); }

__global__ void fill(int count) {
    const long i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) made[i] = i * i;
}

long* squares_make(int count) {
    allocate<<<1, 1>>>(count);
    fill<<<(count + 255) / 256, 256>>>(count);
    long* squares;
    cudaMemcpyFromSymbol(&squares, made, sizeof squares);
    return squares;
}
