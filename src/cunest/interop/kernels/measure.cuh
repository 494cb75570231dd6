// From pointers to offsets. Every pointer is checked against the heap's records before it is
// followed, because a fault in a kernel would end the whole CUDA context.
#pragma once

#include <cunest/heap/lookup.hpp>

#include "rows.cuh"

// Addresses from `start` up to `end`. A list of them is sorted, and its ends rise too.
struct Range {
    u64 start, end;
};

struct Ranges {
    const Range* items;
    u64 count;

    __device__ bool cover(u64 address, u64 bytes) const {
        u64 low = 0, high = count;
        while (low < high) {
            const u64 middle = (low + high) / 2;
            if (items[middle].start <= address) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        return low != 0 && address < items[low - 1].end && bytes <= items[low - 1].end - address;
    }
};

// The memory that one nest may point at.
struct Holdings {
    char* arena;
    u64 owner;
    Ranges runs;
    Ranges borrowed;

    // These two are what `find_block` asks of a memory.
    template <class T>
    __device__ T load(u64 offset) const {
        return *reinterpret_cast<const T*>(arena + offset);
    }
    __device__ cunest::heap::Geometry geometry(u32 size_class) const {
        return cunest::heap::geometry(size_class);
    }

    __device__ bool cover(u64 address, u64 bytes) const {
        if (!runs.cover(address, 1)) return borrowed.cover(address, bytes);
        const u64 offset = address - reinterpret_cast<u64>(arena);
        const cunest::heap::Block block = cunest::heap::find_block(*this, owner, offset);
        if (block.status != cunest::heap::Block::kLive) return borrowed.cover(address, bytes);
        return offset - block.start + bytes <= block.size;
    }
};

constexpr u64 kRefused = ~0ull;
// No device holds this many items. Products of lengths stop here.
constexpr u64 kTooLong = 1ull << 40;

__device__ inline u64 bag_length(u64 address, RowFormat format, const Holdings& held) {
    u64 length = 0;
    for (u64 newer_before = kRefused; address != 0;) {
        if (address % 16 != 0 || !held.cover(address, format.header)) return kRefused;
        const auto segment = *reinterpret_cast<const cunest::detail::BagSegment*>(address);
        const u64 filled = segment.count < segment.capacity ? segment.count : segment.capacity;
        if (filled >= kTooLong || segment.before >= kTooLong) return kRefused;
        if (!held.cover(address, format.header + filled * format.item_bytes)) return kRefused;
        // `before` must fall, so a chain that loops is refused.
        if (newer_before == kRefused) {
            length = segment.before + filled;
        } else if (filled == 0 || segment.before + filled != newer_before) {
            return kRefused;
        }
        newer_before = segment.before;
        address = reinterpret_cast<u64>(segment.older);
        if (address == 0 && newer_before != 0) return kRefused;
    }
    return length;
}

__device__ inline u64 row_length(const u64* slot, RowFormat format, const Holdings& held) {
    const u64 address = slot[0];
    if (format.header != 0) return bag_length(address, format, held);
    u64 length = format.dimensions == 0 ? address != 0 : 1;
    for (u64 k = 1; k <= format.dimensions; ++k) {
        const u64 factor = slot[k];
        length = __umul64hi(length, factor) != 0 ? kRefused : length * factor;
    }
    if (length == 0) return 0;
    if (length >= kTooLong || address % format.unit != 0) return kRefused;
    return held.cover(address, length * format.item_bytes) ? length : kRefused;
}

extern "C" __global__ void measure_rows(u64* offsets, u64* tile_sums, u64 rows, Totals* totals,
                                        Slots slots, RowFormat format, Holdings held) {
    u64 longest = 0;
    scan_tile(offsets, tile_sums, rows, [&](u64 row) -> u64 {
        const u64 length = row_length(reinterpret_cast<const u64*>(slots[row]), format, held);
        if (length != kRefused) return longest = length > longest ? length : longest, length;
        atomicMax(&totals->bad, ~row);
        return 0;
    });
    note_largest(totals, longest);
}
