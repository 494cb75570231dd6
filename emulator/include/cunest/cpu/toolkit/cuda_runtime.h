/* The runtime's C++ overloads. */
#pragma once

#include "channel_descriptor.h"
#include "cuda_runtime_api.h"

#define __CUDA_RUNTIME_H__

/* Files that nvcc hands to the host compiler see the qualifiers as nothing. */
#ifndef __CUDACC__
#define __host__
#define __device__
#define __global__
#define __constant__
#define __forceinline__ inline
#define __align__(n) __attribute__((aligned(n)))
#endif

#ifdef __cplusplus
/* clang-format off */
template <class T> cudaError_t cudaMalloc(T** p, size_t bytes) {
    return cudaMalloc((void**)p, bytes);
}
template <class T> cudaError_t cudaMallocAsync(T** p, size_t bytes, cudaStream_t stream) {
    return cudaMallocAsync((void**)p, bytes, stream);
}
template <class T> cudaError_t cudaMallocManaged(T** p, size_t bytes, unsigned flags = 1) {
    return cudaMallocManaged((void**)p, bytes, flags);
}
template <class T> cudaError_t cudaMallocPitch(T** p, size_t* pitch, size_t width, size_t height) {
    return cudaMallocPitch((void**)p, pitch, width, height);
}
template <class T> cudaError_t cudaMallocHost(T** p, size_t bytes, unsigned flags = 0) {
    return cudaHostAlloc((void**)p, bytes, flags);
}
template <class T> cudaError_t cudaHostAlloc(T** p, size_t bytes, unsigned flags) {
    return cudaHostAlloc((void**)p, bytes, flags);
}
template <class T> cudaError_t cudaHostGetDevicePointer(T** device, void* host, unsigned flags) {
    return cudaHostGetDevicePointer((void**)device, host, flags);
}

/* The forms before CUDA 13, which name a device by its number. */
inline cudaError_t cudaMemPrefetchAsync(const void* p, size_t bytes, int device, CUNEST_STREAM) {
    return cudaMemPrefetchAsync(p, bytes, {cudaMemLocationTypeDevice, device}, 0, stream);
}
inline cudaError_t cudaMemAdvise(const void* p, size_t bytes, cudaMemoryAdvise advice, int device) {
    return cudaMemAdvise(p, bytes, advice, cudaMemLocation{cudaMemLocationTypeDevice, device});
}

/* The caller knows the size of its buffer. */
#define CUNEST_IN_CALLER inline __attribute__((always_inline))
template <class T> CUNEST_IN_CALLER cudaError_t cudaMemcpyToSymbol(
    const T& symbol, const void* from, CUNEST_SYMBOL_COPY(cudaMemcpyHostToDevice)) {
    return cudaMemcpyToSymbol((const void*)&symbol, from, bytes, offset, kind);
}
template <class T> CUNEST_IN_CALLER cudaError_t cudaMemcpyFromSymbol(
    void* to, const T& symbol, CUNEST_SYMBOL_COPY(cudaMemcpyDeviceToHost)) {
    return cudaMemcpyFromSymbol(to, (const void*)&symbol, bytes, offset, kind);
}
template <class T> CUNEST_IN_CALLER cudaError_t cudaMemcpyToSymbolAsync(
    const T& symbol, const void* from, CUNEST_SYMBOL_COPY(cudaMemcpyHostToDevice), CUNEST_STREAM) {
    return cudaMemcpyToSymbolAsync((const void*)&symbol, from, bytes, offset, kind, stream);
}
template <class T> CUNEST_IN_CALLER cudaError_t cudaMemcpyFromSymbolAsync(
    void* to, const T& symbol, CUNEST_SYMBOL_COPY(cudaMemcpyDeviceToHost), CUNEST_STREAM) {
    return cudaMemcpyFromSymbolAsync(to, (const void*)&symbol, bytes, offset, kind, stream);
}
template <class T> cudaError_t cudaGetSymbolAddress(void** p, const T& symbol) {
    return cudaGetSymbolAddress(p, (const void*)&symbol);
}
template <class T> cudaError_t cudaGetSymbolSize(size_t* bytes, const T& symbol) {
    return cudaGetSymbolSize(bytes, (const void*)&symbol);
}

inline cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned flags) {
    return cudaEventCreateWithFlags(event, flags);
}

template <class T> cudaError_t cudaLaunchKernel(
    T* kernel, dim3 grid, dim3 block, void** args, size_t shared = 0, CUNEST_STREAM) {
    return cudaLaunchKernel((const void*)kernel, grid, block, args, shared, stream);
}
template <class T> cudaError_t cudaLaunchCooperativeKernel(
    T* kernel, dim3 grid, dim3 block, void** args, size_t shared = 0, CUNEST_STREAM) {
    return cudaLaunchCooperativeKernel((const void*)kernel, grid, block, args, shared, stream);
}
template <class T> cudaError_t cudaFuncSetAttribute(T* kernel, cudaFuncAttribute name, int value) {
    return cudaFuncSetAttribute((const void*)kernel, name, value);
}
template <class T> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, T* kernel) {
    return cudaFuncGetAttributes(attributes, (const void*)kernel);
}
template <class T> cudaError_t cudaFuncSetCacheConfig(T* kernel, cudaFuncCache config) {
    return cudaFuncSetCacheConfig((const void*)kernel, config);
}
template <class T> cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(
    int* blocks, T* kernel, int threads, size_t shared) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks, (const void*)kernel, threads, shared);
}
template <class T> cudaError_t cudaOccupancyMaxPotentialBlockSize(
    int* blocks, int* threads, T* kernel, size_t shared = 0, int most = 0) {
    int multiprocessors = 0;
    cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
    *threads = most > 0 && most < 1024 ? most : 1024;
    const cudaError_t result =
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, *threads, shared);
    *blocks *= multiprocessors;
    return result;
}
/* clang-format on */
#endif
