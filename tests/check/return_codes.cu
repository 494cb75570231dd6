// Prints what the CUDA runtime answers to calls that it refuses. `cunest check` must answer alike.
#include <cstdio>
#include <initializer_list>

#define SHOW(...) show(#__VA_ARGS__, (__VA_ARGS__))
#define LAUNCH(...) (idle<<<__VA_ARGS__>>>(), cudaGetLastError())

void show(const char* call, cudaError_t error) {
    printf("%s: %s, %s\n", call, cudaGetErrorName(error), cudaGetErrorString(error));
    cudaGetLastError();
}

__device__ int table[4];
__device__ void* volatile on_heap;

__global__ void idle() {}
__global__ void __launch_bounds__(64) bounded() {}
__global__ void allocate() { on_heap = malloc(16); }
__global__ void store(int* p) { *p = 1; }

int main() {
    char host[64] = {}, *device, *pinned;
    void* p;
    size_t size;
    float ms;
    SHOW(cudaSetDevice(99));
    SHOW(cudaMalloc(&p, 0));
    SHOW(cudaMalloc(&p, size_t(1) << 50));
    SHOW(cudaMalloc((void**)nullptr, 16));
    SHOW(cudaMalloc(&device, 64));
    SHOW(cudaMallocHost(&pinned, 64));
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(host));
    SHOW(cudaFree(device + 8));
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(device));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostGetDevicePointer(&p, host, 0));

    SHOW(cudaMemcpy(device, host, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device + 32, host, 64, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(nullptr, host, 8, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(host, device, 8, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, host, 8, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(device, pinned, 8, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(device, host, 8, cudaMemcpyKind(7)));
    SHOW(cudaMemcpy2D(device, 4, host, 8, 8, 2, cudaMemcpyHostToDevice));
    SHOW(cudaMemset(host, 0, 8));
    SHOW(cudaMemset(device, 0, 65));
    SHOW(cudaMemset2D(device, 4, 0, 8, 2));
    SHOW(cudaMemcpyToSymbol(host, host, 4));
    SHOW(cudaMemcpyToSymbol(table, host, 20));
    SHOW(cudaMemcpyToSymbol(table, host, 4, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaGetSymbolSize(&size, host));

    SHOW(LAUNCH(0, 1));
    SHOW(LAUNCH(1, 1025));
    SHOW(LAUNCH(1, dim3(1, 1, 65)));
    SHOW(LAUNCH(dim3(1, 65536), 1));
    SHOW(LAUNCH(1, 1, 49153));
    SHOW(bounded<<<1, 128>>>(), cudaGetLastError());

    cudaEvent_t timed, untimed;
    cudaEventCreate(&timed);
    cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
    SHOW(cudaEventQuery(timed));
    SHOW(cudaEventElapsedTime(&ms, timed, timed));
    cudaEventRecord(timed);
    cudaEventRecord(untimed);
    cudaDeviceSynchronize();
    SHOW(cudaEventElapsedTime(&ms, timed, untimed));

    cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize);
    printf("default heap: %zu\n", size);
    for (size_t asked : {size_t(1024), size_t(5000000)}) {
        cudaDeviceSetLimit(cudaLimitMallocHeapSize, asked);
        cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize);
        printf("heap for %zu: %zu\n", asked, size);
    }
    allocate<<<1, 1>>>();
    cudaMemcpyFromSymbol(&p, on_heap, sizeof p);
    SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
    SHOW(cudaMemcpy(host, p, 16, cudaMemcpyDeviceToHost));
    SHOW(cudaFree(p));
    SHOW(cudaFree(device));
    SHOW(cudaFree(device));

    store<<<1, 1>>>(nullptr);
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc(&p, 16));
    SHOW(cudaGetDeviceCount((int*)host));
}
