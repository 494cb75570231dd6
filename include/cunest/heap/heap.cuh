// The heap as the containers and the entry points use it. format.hpp has its invariants.
#pragma once

#include "faults.cuh"

// A GPU inlines these functions into each kernel. The CPU compiles them once, in the first unit.
// A build that is only read for its debug information declares them, which saves it many seconds.
#if defined(CUNEST_CPU)
#define CUNEST_API
#elif defined(CUNEST_NEVER_RUN)
#define CUNEST_API __device__
#else
#define CUNEST_API CUNEST_HOT
#endif

namespace cunest::heap {

// Null if there is no memory, and the nest then reports it. `align` is a power of two, up to a
// slab.
CUNEST_API void* allocate(Nest* nest, u64 bytes, u64 align = kGranule);

// The same for containers. It ties up fewer slabs in a small nest, and takes one more load.
CUNEST_API void* allocate_compactly(Nest* nest, u64 bytes, u64 align);

#ifndef CUNEST_CPU
// The same for up to kLargestClassed bytes, in few enough instructions for the body of a loop.
CUNEST_API void* allocate_small(Nest* nest, u32 bytes);
#endif

CUNEST_API void* allocate_zeroed(Nest* nest, u64 count, u64 size);

// In place where it fits, else in a new block of `nest`. Null leaves `p` as it was.
CUNEST_API void* reallocate(Nest* nest, void* p, u64 bytes, u64 align = kGranule);

// False leaves `p` as it was.
CUNEST_API bool resize_in_place(void* p, u64 bytes);

CUNEST_API void release(void* p);

// Whether `bytes` are spare in one piece, for blocks that the caller could do without. With
// `may_grow` it asks the host for them, and a refusal is no failure. False in a nest with a limit.
CUNEST_API bool make_room(Nest* nest, u64 bytes, bool may_grow);

// For plain `new`, whose caller runs a constructor on the result without looking at it.
CUNEST_HOT void* allocate_or_fault(Nest* nest, u64 bytes, u64 align = kGranule) {
    void* p = allocate(nest, bytes, align);
    if (!p) fault(kFailedNew, bytes);
    return p;
}

// The most bytes that take no more memory than `bytes` do.
CUNEST_HOT u64 room_for(u64 bytes) {
    if (bytes > kArenaBytes) return bytes;
    if (bytes > kLargestClassed) return u64(slabs_for(bytes)) << kSlabShift;
    const Unchecked unchecked;
    return geometry(class_of(u32(bytes))).bytes;
}

}  // namespace cunest::heap

#if !defined(CUNEST_NEVER_RUN) && (!defined(CUNEST_CPU) || defined(CUNEST_FIRST_UNIT))
#include "blocks.cuh"
#endif
