// Moving a container's elements to a larger block.
//
// The lanes of a warp outgrow their blocks at different times. Left alone, each would copy its own
// elements while the other 31 wait, and a lane that waits inside the heap is not waited for: the
// warp would run the rest of the user's loop in pieces. So on a GPU all the lanes that reach a
// growing call together go in together, share the copying, and leave together.
#pragma once

#include "elements.cuh"

namespace cunest::detail {

// What a lane that grows asks of `move_blocks`.
struct Growth {
    heap::Nest* nest;
    void* old;
    u64 kept;   // bytes of `old` to keep
    u64 bytes;  // of the new block
};

#ifdef CUNEST_CPU

// Zero if no lane is short of room, else the lanes that must all call `move_blocks`.
inline u32 lanes_to_grow(bool is_short) { return is_short; }

// The new block, or null, which leaves the old one as it was.
inline void* move_blocks(u32, bool, Growth growth, u64 align) {
    return heap::reallocate(growth.nest, growth.old, growth.bytes, align);
}

#else

__device__ inline u32 lanes_to_grow(bool is_short) {
    const u32 lanes = __activemask();
    return __any_sync(lanes, is_short) ? lanes : 0;
}

// Every `step`th granule, with four loads in flight.
__device__ inline void copy_some(uint4* to, const uint4* from, u64 count, u32 first, u32 step) {
    const uint4* end = in_global_memory(from) + count;
    to = in_global_memory(to) + first;
#pragma unroll 1
    for (from += first; from < end; from += 4 * step, to += 4 * step) {
        uint4 part[4];
#pragma unroll
        for (u32 k = 0; k < 4; ++k) {
            if (from + k * step < end) part[k] = from[k * step];
        }
#pragma unroll
        for (u32 k = 0; k < 4; ++k) {
            if (from + k * step < end) to[k * step] = part[k];
        }
    }
}

// Every block has room for a whole number of granules.
__device__ inline void copy_together(u32 lanes, void* to, const void* from, u64 bytes) {
    const u64 granules = (bytes + heap::kGranule - 1) / heap::kGranule;
    // Sharing a copy takes a round trip to memory for each lane in turn, so short ones go alone.
    const bool alone = granules <= 4 * __popc(__ballot_sync(lanes, granules != 0));
    if (alone) copy_some(static_cast<uint4*>(to), static_cast<const uint4*>(from), granules, 0, 1);
    const u32 rank = __popc(lanes & ((1u << heap::lane()) - 1));
#pragma unroll 1
    for (u32 waiting = __ballot_sync(lanes, !alone); waiting != 0; waiting &= waiting - 1) {
        const int lane = __ffs(waiting) - 1;
        copy_some(reinterpret_cast<uint4*>(__shfl_sync(lanes, u64(to), lane)),
                  reinterpret_cast<const uint4*>(__shfl_sync(lanes, u64(from), lane)),
                  __shfl_sync(lanes, granules, lane), rank, __popc(lanes));
    }
}

__device__ inline void* move_blocks(u32 lanes, bool grows, Growth growth, u64 align) {
    void* block = nullptr;
    if (grows) {
        // Only a span of slabs can double where it is.
        const bool stays = growth.kept > heap::kLargestClassed && u64(growth.old) % align == 0 &&
                           heap::resize_in_place(growth.old, growth.bytes);
        block = stays ? growth.old : heap::allocate(growth.nest, growth.bytes, align);
    }
    const bool moves = block != nullptr && block != growth.old && growth.old != nullptr;
    // The barriers also order each lane's accesses to its elements with those of its helpers.
    __syncwarp(lanes);
    if (__any_sync(lanes, moves)) {
        copy_together(lanes, block, growth.old, moves ? growth.kept : 0);
        __syncwarp(lanes);
        if (moves) heap::release(growth.old);
        __syncwarp(lanes);
    }
    return block;
}

#endif

}  // namespace cunest::detail
