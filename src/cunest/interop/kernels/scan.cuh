// Prefix sums over rows, in three launches: a measuring kernel that calls `scan_tile`, then
// `scan_tile_sums` and `add_tile_sums`. interop/workspace.py mirrors the constants and `Totals`.
#pragma once

using cunest::detail::i64;
using cunest::detail::u32;
using cunest::detail::u64;
using cunest::detail::u8;

constexpr u32 kBlock = 256;
constexpr u32 kRowsEach = 4;
constexpr u32 kTile = kBlock * kRowsEach;

// What the host learns from a scan. It starts as zeros.
struct Totals {
    u64 sum;
    u64 largest;      // of the sizes that were added up
    u64 large_slabs;  // for the new rows that are too large to pack
    u64 bad;          // the complement of the first row that is refused, or 0
};

__device__ inline u64 thread_index() { return u64(blockIdx.x) * kBlock + threadIdx.x; }

__device__ inline void note_largest(Totals* totals, u64 size) {
    if (size > *static_cast<volatile u64*>(&totals->largest)) atomicMax(&totals->largest, size);
}

// The sum of `value` over the block's earlier threads. One call for each kernel.
__device__ inline u64 sum_before(u64 value) {
    __shared__ u64 warp_sums[kBlock / 32];
    const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    u64 sum = value;
    for (u32 step = 1; step < 32; step *= 2) {
        const u64 below = __shfl_up_sync(~0u, sum, step);
        if (lane >= step) sum += below;
    }
    if (lane == 31) warp_sums[warp] = sum;
    __syncthreads();
    for (u32 w = 0; w < warp; ++w) sum += warp_sums[w];
    return sum - value;
}

// `sums` has `rows + 1` entries, so that the last is the total.
template <class Measure>
__device__ void scan_tile(u64* sums, u64* tile_sums, u64 rows, Measure measure) {
    const u64 first = thread_index() * kRowsEach;
    u64 sizes[kRowsEach], mine = 0;
    for (u32 k = 0; k < kRowsEach; ++k)
        mine += sizes[k] = first + k < rows ? measure(first + k) : 0;
    u64 sum = sum_before(mine);
    for (u32 k = 0; k < kRowsEach; ++k) {
        if (first + k <= rows) sums[first + k] = sum;
        sum += sizes[k];
    }
    if (threadIdx.x == kBlock - 1) tile_sums[blockIdx.x] = sum;
}

// One block.
extern "C" __global__ void scan_tile_sums(u64* tile_sums, u64 tiles, Totals* totals) {
    const u64 each = (tiles + kBlock - 1) / kBlock, first = threadIdx.x * each;
    const u64 last = first + each < tiles ? first + each : tiles;
    u64 mine = 0;
    for (u64 i = first; i < last; ++i) mine += tile_sums[i];
    u64 sum = sum_before(mine);
    for (u64 i = first; i < last; ++i) {
        const u64 size = tile_sums[i];
        tile_sums[i] = sum;
        sum += size;
    }
    if (threadIdx.x == kBlock - 1) totals->sum = sum;
}

extern "C" __global__ void add_tile_sums(u64* sums, u64 count, const u64* tile_sums) {
    const u64 i = thread_index();
    if (i < count) sums[i] += tile_sums[i / kTile];
}
