// An array that picks its pointer by __CUDA_ARCH__, with the two the wrong way round.
// prints: host 5 device 10
#include <cstdio>

struct Mirrored {
    int *host, *device;

    __host__ __device__ int& operator[](int i) const {
#if defined(__CUDA_ARCH__) != defined(FAULT)
        return device[i];
#else
        return host[i];
#endif
    }
};

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
__device__ int doubled(int x) { return __reduce_add_sync(1, x) * 2; }
#else
__device__ int doubled(int x) { return x + x; }
#endif

__global__ void show(Mirrored array) { printf("device %d\n", doubled(array[0])); }

int main() {
    int value = 0;
    Mirrored array{&value, nullptr};
    cudaMalloc(&array.device, sizeof(int));
    array[0] = 5;  // fault: host-deref
    cudaMemcpy(array.device, array.host, sizeof(int), cudaMemcpyHostToDevice);
    printf("host %d ", value);
    show<<<1, 1>>>(array);
    cudaDeviceSynchronize();
    cudaFree(array.device);
}
