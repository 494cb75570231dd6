// cunest's containers on CUDA's own heap, so that one kernel source can run on either.
#pragma once

#include <cunest/heap/bits.cuh>

namespace cunest::heap {

__device__ inline Nest* nest_of(const void*) { return nullptr; }
// It holds no memory, only what lists learn of each other's sizes.
__device__ Nest the_nest;
__device__ inline Nest* nest_for(const void*) { return &the_nest; }
__device__ inline u64 room_for(u64 bytes) { return (bytes + kGranule - 1) / kGranule * kGranule; }
[[noreturn]] __device__ inline void fault(FaultKind, u64, u64) {
    __trap();
    __builtin_unreachable();
}

__device__ inline void* allocate_compactly(Nest*, u64 bytes, u64) {
    void* block = malloc(room_for(bytes));
    if (block == nullptr) __trap();
    return block;
}

__device__ inline void* allocate(Nest* nest, u64 bytes, u64 align) {
    return allocate_compactly(nest, bytes, align);
}

__device__ inline void* allocate_small(Nest* nest, u32 bytes) {
    return allocate_compactly(nest, bytes, kGranule);
}

__device__ inline bool resize_in_place(void*, u64) { return false; }
__device__ inline void release(void* p) { free(p); }

}  // namespace cunest::heap

// Maps need more of cunest's heap than this.
#include <cunest/bag.cuh>
#include <cunest/ndarray.cuh>
#include <cunest/rows.cuh>
#include <cunest/vector.cuh>

// The host can neither read nor write that heap. These move rows of 4-byte items for it.
#ifndef ROWS
#define ROWS cunest::vector<cunest::vector<int>>
#endif
using Rows = ROWS;

__global__ void load_rows(cunest::vector<cunest::vector<int>>& rows, const long long* offsets,
                          const int* values) {
    const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < rows.size()) rows[i].assign(values + offsets[i], values + offsets[i + 1]);
}

__global__ void count_rows(const Rows& rows, long long* offsets) {
    const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < rows.size()) offsets[i + 1] = rows[i].size();
}

__global__ void unload_rows(Rows& rows, const long long* offsets, int* values) {
    const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= rows.size()) return;
    for (size_t k = 0; k < rows[i].size(); ++k) values[offsets[i] + k] = rows[i][k];
    rows[i] = {};
}
