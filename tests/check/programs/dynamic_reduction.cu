// A reduction whose launch gives its dynamic shared memory in elements.
// prints: sum 32640
// says: the dynamic shared memory (128 bytes)
#include <stdio.h>

template <typename T>
__global__ void total(T* sum) {
    extern __shared__ __align__(8) unsigned char raw[];
    T* partial = reinterpret_cast<T*>(raw);
    partial[threadIdx.x] = blockIdx.x * blockDim.x + threadIdx.x;  // fault: out-of-bounds
    for (unsigned step = blockDim.x / 2; step >= 32; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
    }
    if (threadIdx.x >= 32) return;
    T value = partial[threadIdx.x];
    for (int lanes = 16; lanes; lanes /= 2) value += __shfl_down_sync(~0u, value, lanes);
    if (threadIdx.x == 0) atomicAdd(sum, value);
}

#ifdef FAULT
#define LAUNCH(T, n, ...) total<T><<<2, n, n>>>(__VA_ARGS__)
#else
#define LAUNCH(T, n, ...) total<T><<<2, n, n * sizeof(T)>>>(__VA_ARGS__)
#endif

int main() {
    unsigned *sum, result;
    cudaMalloc(&sum, sizeof *sum);
    cudaMemset(sum, 0, sizeof *sum);
    LAUNCH(unsigned, 128, sum);
    cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost);
    printf("sum %u\n", result);
    return cudaFree(sum);
}
