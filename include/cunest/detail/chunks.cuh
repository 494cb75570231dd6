// The chunks that a row is written into, whatever its elements are. Each is a `BagSegment`.
#pragma once

#include "elements.cuh"

namespace cunest::detail {

struct Chunk {
    BagSegment* segment;  // null if there was no memory
    u32 capacity;
};

// Few sizes, since each ties up slabs on every multiprocessor. They count the header.
constexpr u32 kSmallChunk = 128, kMediumChunk = 512, kLargeChunk = 2048, kHugeChunk = 8192;

__device__ constexpr u32 chunk_header_bytes(u32 align) {
    return (u32(sizeof(BagSegment)) + align - 1) & -align;
}

// For a row that has `bytes` so far. Long rows grow by half, so their chains stay short.
__device__ inline u64 next_chunk_bytes(u64 bytes) {
    if (bytes == 0) return kSmallChunk;
    if (bytes < kSmallChunk) return kMediumChunk;
    if (bytes < 2 * kHugeChunk) return kLargeChunk;
    if (bytes < 16 * kHugeChunk) return kHugeChunk;
    return heap::room_for(bytes < 1ull << 31 ? bytes / 2 : 1ull << 30);
}

// A chunk to follow `full`, for the row at `where`: of `bytes`, or of the usual size if that is 0.
// It starts as full too. It takes and gives values, so that a writer can stay in registers.
__device__ __attribute__((noinline)) inline Chunk new_chunk(const void* where, BagSegment* full,
                                                            u32 bytes, u32 item_bytes, u32 align) {
    const u64 before = full ? in_global_memory(full)->before + in_global_memory(full)->capacity : 0;
    const u32 header = chunk_header_bytes(align);
    u64 size = bytes != 0 ? bytes : next_chunk_bytes(before * item_bytes);
    if (size < header + item_bytes) size = header + (before < 8 ? 1 : 8) * u64(item_bytes);
    auto* segment = static_cast<BagSegment*>(heap::allocate(heap::nest_for(where), size, align));
    if (segment == nullptr) return {};
    const u32 capacity = u32(size - header) / item_bytes;
    *in_global_memory(segment) = {full, before, capacity, capacity};
    return {segment, capacity};
}

// Lanes that allocate together pay for one allocation, and lanes that each wait for their first
// elements pay for 32. But a chunk is wasted on a row that stays tiny. So a few threads note what
// their rows needed, and later writers start with a chunk of that size, or with none.
#ifdef CUNEST_CPU

inline u32 usual_first_chunk() { return 0; }
inline bool notes_row_bytes() { return false; }
inline void note_row_bytes(u64) {}

#else

static __device__ u32 first_chunk_bytes;

__device__ inline u32 usual_first_chunk() { return heap::load_cached(&first_chunk_bytes); }

__device__ inline bool notes_row_bytes() { return threadIdx.x == 0 && blockIdx.x % 8 == 0; }

__device__ inline void note_row_bytes(u64 bytes) {
    bytes += sizeof(BagSegment);
    const u32 chunk = bytes <= sizeof(BagSegment) + heap::kGranule ? 0
                      : bytes <= kSmallChunk                       ? kSmallChunk
                      : bytes <= kMediumChunk                      ? kMediumChunk
                                                                   : kLargeChunk;
    if (chunk != usual_first_chunk()) heap::store(&first_chunk_bytes, chunk);
}

#endif

}  // namespace cunest::detail
