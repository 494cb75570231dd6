// How large a block a short list gets.
//
// A short list spends more time in the heap than on its elements, so it starts at about the size
// that the nest's other lists have come to. To learn that, the lists of one thread in 128 start
// small whatever the others do, and add each block that they get to a word of the nest.
#pragma once

#include "elements.cuh"

namespace cunest::detail {

constexpr u32 kSmallestFirstBytes = 32, kLargestFirstBytes = 512;

// A word of `Nest::list_samples` counts lists in its low half. Its high half has the granules that
// they hold beyond kSmallestFirstBytes each.
constexpr u32 kFewestSamples = 16, kMostSamples = 1 << 16;

__device__ inline bool is_sampled_thread() {
    const u32 block = blockIdx.x + (blockIdx.y + blockIdx.z * 61) * 8191;
    const u32 thread = threadIdx.x + (threadIdx.y + threadIdx.z * 61) * 8191;
    return (block * 1031 + thread) * 0x9e3779b1u >> 25 == 0;
}

// Doubles `bytes` until it is more than the sampled lists have grown by on average.
__device__ inline u32 learnt_bytes(u64 samples, u32 bytes) {
    const u32 lists = u32(samples), granules = u32(samples >> 32);
    if (lists < kFewestSamples) return bytes;
    CUNEST_ROLLED
    while (bytes < kLargestFirstBytes && bytes * lists <= granules * heap::kGranule) bytes *= 2;
    return bytes;
}

// For a full list with `had` bytes that gets one more element, and then has `needed`, at most
// kLargestFirstBytes. Zero leaves it to plain doubling.
__device__ inline u32 short_list_bytes(heap::Nest* nest, u32 item_bytes, u32 had, u32 needed) {
    const heap::Unchecked unchecked;
    const u32 kind = item_bytes * 0x9e3779b1u / (~0u / heap::kListKinds + 1);
    u64* samples = &nest->list_samples[kind];
    const u64 seen = heap::load_cached(samples);
    if (heap::load_cached(&nest->limited)) return 0;
    u32 bytes =
        needed <= kSmallestFirstBytes ? kSmallestFirstBytes : heap::power_of_two_from(needed);
    if (had != 0) {
        // A list that was uploaded or resized has a block of any size, and was never counted.
        if (bytes / 2 - had >= item_bytes || bytes == kSmallestFirstBytes) return 0;
        had = bytes / 2;
        if (bytes < kLargestFirstBytes) bytes *= 2;
    }
    if (!is_sampled_thread()) return learnt_bytes(seen, bytes);
    // Old samples count for less. Those that this race loses do not matter.
    if (u32(seen) >= kMostSamples) heap::store(samples, seen >> 33 << 32 | u32(seen) / 2);
    const u32 added = bytes - (had != 0 ? had : kSmallestFirstBytes);
    heap::fetch_add(samples, u64(added / heap::kGranule) << 32 | (had == 0));
    return bytes;
}

}  // namespace cunest::detail
