// From offsets to pointers: each row gets a block of its own, which kernels can later grow or free.
//
// Rows go end to end into packed spans, as the host's uploads do. `allocate` would be simpler, but
// it would scatter neighbouring rows over the size classes and leave a part-used slab in each
// shard.
//
// A prefix sum gives each row a position in granules. Span s takes the rows that start in its
// window, from s * window on. A span holds more than a window, by the size of the largest row, so
// the row that passes the window's end still fits; the next span then starts with a gap.
#pragma once

#include <cunest/heap/lookup.hpp>

#include "rows.cuh"

// A run of slabs, cut into spans of `length` and a last one of `last_length`.
struct Spans {
    char* arena;
    u64 owner;
    u64 first, count, length, last_length;

    __device__ u32 head(u64 span) const { return u32(first + span * length); }
    __device__ u64 slabs(u64 span) const { return span + 1 == count ? last_length : length; }
    __device__ char* memory(u32 slab) const { return arena + cunest::heap::slab_offset(slab); }

    __device__ cunest::heap::Slab& entry(u32 slab) const {
        return *reinterpret_cast<cunest::heap::Slab*>(arena + cunest::heap::entry_offset(slab));
    }

    __device__ void describe(u32 head, u32 index, u32 kind, u64 slabs, u64 bytes) const {
        cunest::heap::Slab& slab = entry(head + index);
        slab.state = cunest::heap::make_state(index == 0 ? kind : cunest::heap::kTail, 0);
        slab.link = head;
        slab.owner = owner;
        slab.bytes = bytes;
        slab.length = slabs;
    }
};

// One large block of `bytes`, with a thread for each slab.
extern "C" __global__ void open_block(Spans spans, u64 bytes) {
    const u64 i = thread_index();
    if (i >= spans.length) return;
    spans.describe(spans.head(0), u32(i), cunest::heap::kLarge, spans.length, bytes);
}

// Empty packed spans, with a block of threads for each slab.
extern "C" __global__ void open_spans(Spans spans) {
    static_assert(kBlock * sizeof(Unit16) == cunest::heap::marks_bytes(1));
    const u64 span = blockIdx.x / spans.length;
    const u32 head = spans.head(span), index = blockIdx.x % spans.length;
    reinterpret_cast<Unit16*>(spans.memory(head))[index * kBlock + threadIdx.x] = {};
    if (threadIdx.x == 0) spans.describe(head, index, cunest::heap::kPacked, spans.slabs(span), 0);
}

__device__ inline u64 block_bytes(u64 length, RowFormat format) {
    return length == 0 ? 0 : format.header + length * format.item_bytes + format.terminator;
}

__device__ inline u64 granules_of(u64 bytes) {
    return (bytes + cunest::heap::kGranule - 1) / cunest::heap::kGranule;
}

__device__ inline u64 slabs_of(u64 bytes) {
    return (bytes + cunest::heap::kSlabBytes - 1) / cunest::heap::kSlabBytes;
}

extern "C" __global__ void measure_blocks(u64* positions, u64* tile_sums, u64 rows, Totals* totals,
                                          const u64* offsets, u64 items, RowFormat format) {
    u64 largest = 0;
    scan_tile(positions, tile_sums, rows, [&](u64 row) -> u64 {
        if (offsets[row] > offsets[row + 1] || offsets[row + 1] > items) {
            atomicMax(&totals->bad, ~row);
            return 0;
        }
        const u64 bytes = block_bytes(offsets[row + 1] - offsets[row], format);
        if (bytes > cunest::heap::kLargestPacked) {
            atomicAdd(&totals->large_slabs, slabs_of(bytes));
            return 0;
        }
        if (granules_of(bytes) > largest) largest = granules_of(bytes);
        return granules_of(bytes);
    });
    note_largest(totals, largest);
}

struct Placement {
    Spans spans;
    u64 window;
    u64 used;  // granules that earlier rows have taken, when there is just one span
    u64 total;
    u64 first_large;
    u64* large_taken;  // slabs, from 0

    __device__ char* large(u64 bytes) const {
        const u64 slabs = slabs_of(bytes);
        const u32 head = u32(first_large + atomicAdd(large_taken, slabs));
        for (u32 i = 0; i < slabs; ++i) spans.describe(head, i, cunest::heap::kLarge, slabs, bytes);
        return spans.memory(head);
    }

    __device__ char* packed(u64 position, u64 bytes) const {
        using namespace cunest::heap;
        const u64 granules = granules_of(bytes), end = position + granules;
        const u64 span = position / window < spans.count ? position / window : spans.count - 1;
        const u64 granule = first_granule(span) + used + position - span * window;
        const u32 head = spans.head(span);
        spans.memory(head)[granule] = char(kMarkStart | (granules * kGranule - bytes));
        atomicAdd(&spans.entry(head).state, 1u);
        const bool passes = span + 1 < spans.count && end >= (span + 1) * window;
        if (passes || end == total) spans.entry(head).bytes = (granule + granules) * kGranule;
        if (passes && end > (span + 1) * window) {
            spans.memory(spans.head(span + 1))[first_granule(span + 1)] =
                char(kMarkStart | kMarkFreed);
        }
        return spans.memory(head) + granule * kGranule;
    }

    __device__ u64 first_granule(u64 span) const {
        return cunest::heap::marks_bytes(spans.slabs(span)) / cunest::heap::kGranule;
    }
};

// The slots start as zeros. Those of more than one dimension get their lengths from the caller.
extern "C" __global__ void place_rows(Slots slots, const u64* offsets, const u64* positions,
                                      u64 rows, RowFormat format, Placement placement) {
    const u64 row = thread_index();
    if (row >= rows) return;
    const u64 length = offsets[row + 1] - offsets[row], bytes = block_bytes(length, format);
    if (length == 0) return;
    char* block = bytes > cunest::heap::kLargestPacked ? placement.large(bytes)
                                                       : placement.packed(positions[row], bytes);
    u64* slot = reinterpret_cast<u64*>(slots[row]);
    slot[0] = reinterpret_cast<u64>(block);
    if (format.dimensions == 1) slot[1] = length;
    if (format.dimensions != 0) slot[1 + format.dimensions] = length;
    if (format.terminator != 0) block[bytes - 1] = '\0';
    if (format.header != 0) {
        *reinterpret_cast<cunest::detail::BagSegment*>(block) = {nullptr, 0, length, length};
    }
}
