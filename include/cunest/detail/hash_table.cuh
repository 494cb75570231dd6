// The parts of a map's table, whatever its entries are. map_layout.hpp has the invariants.
#pragma once

#include "../map_index.hpp"
#include "segments.cuh"

namespace cunest::detail {

static_assert(heap::kArenaBytes / kEntryAlign <= kAddressMask + 1);

__device__ inline u64 slot_for(u64 hash, const char* entry) {
    return slot_of(hash, heap::offset_of(entry));
}

__device__ inline char* entry_in(u64 slot) { return heap::at_offset<char>(offset_in(slot)); }

// As `heap::load`.
template <class T>
__device__ T* load_pointer(T* const& at) {
    return reinterpret_cast<T*>(heap::load(reinterpret_cast<const u64*>(&at)));
}

struct Entries {
    u32 bytes, align;

    __device__ char* at(BagSegment* segment, u64 index) const {
        return Segments{nullptr, bytes, align}.item(segment, index);
    }

    __device__ void zero(char* entry) const {
        for (u32 i = 0; i < bytes; ++i) entry[i] = 0;
    }

    // Its `count` is 0. Null if there is no memory.
    __device__ BagSegment* new_segment(heap::Nest* nest, BagSegment* older, u64 before,
                                       u64 capacity) const {
        const u64 size = Segments{nullptr, bytes, align}.header_bytes() + capacity * bytes;
        auto* segment = static_cast<BagSegment*>(allocate_block(nest, size, align));
        if (segment != nullptr) *segment = {older, before, capacity, 0};
        return segment;
    }
};

struct Table {
    MapTable* header;
    u32 bits;

    // Null while a map has no table, or is getting its first. A table's maker fenced before it
    // published the address, and every later access depends on that address.
    __device__ static Table of(MapTable* const* handle) {
        MapTable* header = fresh(*handle);
        if (reinterpret_cast<u64>(header) <= kStarting) return {nullptr, 0};
        return {in_global_memory(header), heap::load(&header->bits)};
    }

    __device__ u8* states() const { return reinterpret_cast<u8*>(header + 1); }
    __device__ u64 mask() const { return (1ull << bits) - 1; }
    __device__ u64 home(u64 hash_or_slot) const { return home_of(hash_or_slot, bits); }

    __device__ u64* word(u64 offset) const {
        return reinterpret_cast<u64*>(reinterpret_cast<char*>(header) + offset);
    }
    __device__ u64* slots() const { return word(slots_offset(bits, 0)); }
    __device__ u64* tickets() const { return word(counters_of(bits).tickets); }
    __device__ u64* settled() const { return word(counters_of(bits).settled); }

    __device__ char* entry_at(Entries entries, u64 position) const {
        BagSegment* segment = load_pointer(header->newest);
        u64 before;
        CUNEST_ROLLED
        while (position < (before = heap::load(&segment->before)))
            segment = load_pointer(segment->older);
        return entries.at(in_global_memory(segment), position - before);
    }

    __device__ u64 position_of(Entries entries, const char* entry) const {
        for (BagSegment* segment = fresh(header->newest);; segment = fresh(segment->older)) {
            const u64 offset = entry - entries.at(segment, 0);
            if (offset < fresh(segment->capacity) * entries.bytes) {
                return fresh(segment->before) + offset / entries.bytes;
            }
        }
    }

    // For a table that no probe can reach yet.
    __device__ void place(u64 slot) const {
        CUNEST_ROLLED
        for (u64 at = home(slot); heap::compare_swap(slots() + at, 0ull, slot) != 0;) {
            at = (at + 1) & mask();
        }
    }
};

// Not beside any other use of the map.
__device__ inline void release_tables(MapTable* table) {
    while (table != nullptr) {
        MapTable* older = table->retired;
        release_block(table);
        table = older;
    }
}

// One segment with room for `count` entries, all live, and a table with no index. The caller fills
// the entries. Null if there is no memory.
__device__ __attribute__((noinline)) inline MapTable* new_full_table(heap::Nest* nest,
                                                                     Entries entries, u64 count) {
    BagSegment* segment = entries.new_segment(nest, nullptr, 0, count);
    if (segment == nullptr) return nullptr;
    auto* table = static_cast<MapTable*>(allocate_block(nest, table_bytes(0, count), 8));
    if (table == nullptr) return release_block(segment), nullptr;
    segment->count = count;
    *table = plain_table(segment, count, count);
    for (u64 i = 0; i < count; ++i) Table{table, 0}.states()[i] = kLive;
    return table;
}

}  // namespace cunest::detail
