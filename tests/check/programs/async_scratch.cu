// Stream-ordered scratch memory is freed before the kernel that reads it.
// prints: peak 63
#include <cstdio>

namespace stage {
__global__ void ramp(int* v) { v[threadIdx.x] = threadIdx.x; }

__global__ void peak(const int* v, int* best) {
    atomicMax(best, v[threadIdx.x]);  // fault: use-after-free
}
}  // namespace stage

int main() {
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    int *scratch, *best, result;
    cudaMallocAsync(&scratch, 64 * sizeof(int), stream);
    cudaMallocAsync(&best, sizeof(int), stream);
    cudaMemsetAsync(best, 0, sizeof(int), stream);
    stage::ramp<<<1, 64, 0, stream>>>(scratch);
#ifdef FAULT
    cudaFreeAsync(scratch, stream);
    ::stage::peak<<<1, 64, 0, stream>>>(scratch, best);
#else
    ::stage::peak<<<1, 64, 0, stream>>>(scratch, best);
    cudaFreeAsync(scratch, stream);
#endif
    cudaMemcpyAsync(&result, best, sizeof result, cudaMemcpyDeviceToHost, stream);
    cudaFreeAsync(best, stream);
    cudaStreamSynchronize(stream);
    printf("peak %d\n", result);
    cudaStreamDestroy(stream);
}
