// Moving a container's elements to a larger block.
//
// The lanes of a warp outgrow their blocks at different times. Left alone, each would copy its own
// elements while the other 31 wait, and a lane that waits inside the heap is not waited for: the
// warp would run the rest of the user's loop in pieces. So on a GPU all the lanes that reach a
// growing call together go in together, share the copying, and leave together.
#pragma once

#include "block_sizes.cuh"

namespace cunest::detail {

// What a lane that grows asks of `move_blocks`.
struct Move {
    heap::Nest* nest;
    void* old;
    u64 kept;   // bytes of `old` to keep
    u64 bytes;  // of the new block
};

#ifdef CUNEST_CPU

// Zero if no lane is short of room, else the lanes that must all call `move_blocks`.
inline u32 lanes_to_grow(bool is_short) { return is_short; }

// The new block, or null, which leaves the old one as it was.
inline void* move_blocks(u32, bool, Move move, u64 align) {
    return heap::reallocate(move.nest, move.old, move.bytes, align);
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

__device__ inline void* move_blocks(u32 lanes, bool grows, Move move, u64 align) {
    lanes = heap::per_lane(lanes);
    void* block = nullptr;
    if (grows) {
        // Only a span of slabs can double where it is.
        const bool stays = move.kept > heap::kLargestClassed && u64(move.old) % align == 0 &&
                           heap::resize_in_place(move.old, move.bytes);
        block = stays ? move.old : heap::allocate_compactly(move.nest, move.bytes, align);
    }
    const bool moves = block != nullptr && block != move.old && move.old != nullptr;
    // The barriers also order each lane's accesses to its elements with those of its helpers.
    __syncwarp(lanes);
    if (__any_sync(lanes, moves)) {
        copy_together(lanes, block, move.old, moves ? move.kept : 0);
        __syncwarp(lanes);
        if (moves) heap::release(move.old);
        __syncwarp(lanes);
    }
    return block;
}

#endif

struct Growth {
    u32 item_bytes;
    u16 align;
    u8 spare;    // elements past the capacity
    bool ample;  // at least double, and fill the size class
};

struct Grown {
    void* block;
    u64 bytes;
};

__device__ inline u64 bytes_to_grow_to(heap::Nest* nest, u64 capacity, u64 count, Growth growth) {
    const u32 item_bytes = growth.item_bytes, spare_bytes = growth.spare * item_bytes;
    const u64 needed = capped_product(count, item_bytes) + spare_bytes;
    if (!growth.ample) return needed;
    if (count == capacity + 1 && needed <= kLargestFirstBytes) {
        const u32 had = capacity != 0 ? u32(needed) - item_bytes : 0;
        if (const u32 bytes = short_list_bytes(nest, item_bytes, had, u32(needed))) return bytes;
    }
    const u64 bytes =
        count < 2 * capacity ? capped_product(2 * capacity, item_bytes) + spare_bytes : needed;
    return heap::room_for(bytes < kSmallestFirstBytes ? kSmallestFirstBytes : bytes);
}

#ifndef CUNEST_CPU
// For lanes of which those that grow push their first element. Most lists need no other block, so
// this is inline: a call to `grow` first saves some thirty registers to memory.
__device__ __forceinline__ Grown first_blocks(const void* where, bool grows, u32 lanes,
                                              Growth growth) {
    lanes = heap::per_lane(lanes);
    Grown grown{};
    if (grows) {
        heap::Nest* nest = heap::nest_for(where);
        grown.bytes = bytes_to_grow_to(nest, 0, 1, growth);
        grown.block = heap::allocate_small(nest, u32(grown.bytes));
    }
    __syncwarp(lanes);
    return grown;
}
#endif

// Out of line, so that a loop around push_back stays small. It takes and gives values, so that such
// a loop can keep the container in registers. `where` is the container's address, and `count` the
// elements that must fit, or 0 for a lane that only helps.
__device__ __attribute__((noinline)) inline Grown grow(const void* where, void* data, u64 size,
                                                       u64 capacity, u64 count, u32 lanes,
                                                       Growth growth) {
    const bool grows = count != 0;
    Move move{nullptr, data, size * growth.item_bytes, 0};
    if (grows) {
        if (data != nullptr && capacity == 0) heap::fault(heap::kBorrowedGrew, count, size);
        if (size != 0) heap::prefetch(data);
        move.nest = heap::nest_for(data != nullptr ? data : where);
        move.bytes = bytes_to_grow_to(move.nest, capacity, count, growth);
    }
    return {move_blocks(lanes, grows, move, growth.align), move.bytes};
}

}  // namespace cunest::detail
