// A block of a pool is freed in one stream while a kernel uses it in another.
// prints: used 128, then 0
#include <cstdio>

__global__ void set(int* p, int value) { p[threadIdx.x] = value; }

int main() {
    cudaStream_t first, second;
    cudaStreamCreate(&first), cudaStreamCreate(&second);
    cudaMemPool_t pool;
    cudaDeviceGetDefaultMemPool(&pool, 0);
    unsigned long long keep = ~0ull, used, left;
    cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep);
    int* values;
    cudaMallocFromPoolAsync(&values, 32 * sizeof(int), pool, first);
    set<<<1, 32, 0, first>>>(values, 1);
    cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used);
#ifndef FAULT
    second = first;
#endif
    cudaFreeAsync(values, second);  // fault: missing-sync
    cudaDeviceSynchronize();
    cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &left);
    printf("used %llu, then %llu\n", used, left);
}
