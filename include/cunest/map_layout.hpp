// How a map or a set lies in memory. Kernels and the host share this file.
//
// A map is one pointer to its `MapTable`, and null if it has none yet. The entries lie in a bag's
// chain of segments, and never move. An entry's position is its index in that chain.
//
// - Every entry below `filled` is whole: a key and a value, or zero bytes in place of either. So
//   whatever frees or relocates a map can treat it as a bag, and only `state` tells what is in it.
// - An entry has at most one slot of a table, even as a tombstone, and `capacity` is at most
//   `most_entries(bits)`. So a probe always ends at an empty slot.
// - A table that was replaced never changes again, and still finds all that it held. It stays in
//   the `retired` chain, since a thread may be reading it.
#pragma once

#include "layouts.hpp"

namespace cunest::detail {

enum EntryState : u8 {
    kUnused,  // zero bytes
    kLive,
    // The value is zero bytes. The key stays, since other threads may be comparing it.
    kErased,  // it has a tombstone in this table
    kStale,   // it has none, and can be used again
};

// The header of a block. A state for each entry follows it, and then the slots. A large table has
// `tickets` and `settled` after those, and the two here are unused: see `counters_of`.
struct MapTable {
    BagSegment* newest;
    MapTable* retired;
    // Low 40 bits: kNoTickets + the entries that are still to be handed out, which end at
    // `capacity`. It falls below kNoTickets only while the map grows. The rest counts failures.
    u64 tickets;
    // High half: the live entries. Low half: the position up to which tickets were handed out,
    // less those that are still held.
    u64 settled;
    u32 capacity;  // of all segments
    u32 bits;      // log2 of the slots. With 0 it has no index yet, as after an upload.
    u32 wanted;    // by `reserve`
    u32 erased;    // kErased..., if it has tombstones
    // The table that will replace it, and the pieces of that work that were taken and finished.
    MapTable* next;
    u32 claimed, finished;
};

constexpr u64 kNoTickets = 1ull << 39, kOneFailure = 1ull << 40, kOneLive = 1ull << 32;
// By a kernel's `erase`; by the host or a failed insert.
constexpr u32 kErasedByCall = 1, kErasedOtherwise = 2;
constexpr u32 kFewestBits = 2, kMostBits = 32;
// A slot has room for an entry's address only without its low bits.
constexpr u64 kEntryAlign = 4;

CUNEST_SHARED constexpr u64 most_entries(u32 bits) { return (u64(13) << bits) / 16; }

CUNEST_SHARED constexpr u64 slots_offset(u32 bits, u64 capacity) {
    return sizeof(MapTable) + ((bits ? most_entries(bits) : capacity) + 7) / 8 * 8;
}

CUNEST_SHARED constexpr u64 slots_end(u32 bits, u64 capacity) {
    return slots_offset(bits, capacity) + (bits ? u64(8) << bits : 0);
}

// Every insert changes both counters and reads the header, and a cache line serves only about one
// request a nanosecond. From this size on, each of the three has a line of its own.
constexpr u32 kSpreadBits = 10, kLineBytes = 128;

CUNEST_SHARED constexpr u64 table_bytes(u32 bits, u64 capacity) {
    return slots_end(bits, capacity) + (bits >= kSpreadBits ? 2 * kLineBytes : 0);
}

// Offsets in a table's block.
struct Counters {
    u64 tickets, settled;
};

CUNEST_SHARED constexpr Counters counters_of(u32 bits) {
    if (bits < kSpreadBits) return {2 * sizeof(void*), 2 * sizeof(void*) + sizeof(u64)};
    const u64 last = table_bytes(bits, 0) - sizeof(u64);
    return {last - kLineBytes, last};
}

CUNEST_SHARED u64 word_in(const MapTable* table, u64 offset) {
    return *reinterpret_cast<const u64*>(reinterpret_cast<const char*>(table) + offset);
}

CUNEST_SHARED constexpr i64 tickets_left(u64 tickets) {
    return i64(tickets % kOneFailure - kNoTickets);
}

// A table with no index. Its first user builds one.
CUNEST_SHARED constexpr MapTable plain_table(BagSegment* newest, u64 capacity, u64 live) {
    return {newest, nullptr, kNoTickets, live * kOneLive, u32(capacity), 0, 0, 0, nullptr, 0, 0};
}

// The true `count` of the newest segment, which inserts do not keep up.
CUNEST_SHARED constexpr u64 filled(u32 bits, u64 tickets, const BagSegment& newest) {
    const u64 left = u64(tickets_left(tickets));
    const u64 handed_out = bits && left < newest.capacity ? newest.capacity - left : 0;
    return handed_out > newest.count ? handed_out : newest.count;
}

// The same for a table in its block, and not a copy of its header.
CUNEST_SHARED u64 filled(const MapTable* table) {
    return filled(table->bits, word_in(table, counters_of(table->bits).tickets), *table->newest);
}

// What a launch's grid can cover.
enum Covered : u32 { kCoversVector, kCoversBag, kCoversMap };

// Of a vector, an array's first axis or a bag; a map's `slots()`.
CUNEST_SHARED u64 covered_length(const void* container, u32 kind) {
    if (kind == kCoversVector) return static_cast<const VectorLayout<void>*>(container)->size;
    const void* first = *static_cast<const void* const*>(container);
    if (first == nullptr) return 0;
    if (kind == kCoversBag) {
        const BagSegment& newest = *static_cast<const BagSegment*>(first);
        return newest.before + (newest.count < newest.capacity ? newest.count : newest.capacity);
    }
    const auto* table = static_cast<const MapTable*>(first);
    return table->newest->before + filled(table);
}

// No grid is empty.
CUNEST_SHARED u32 blocks_to_cover(const void* container, u32 kind, u32 threads) {
    const u64 blocks = (covered_length(container, kind) + threads - 1) / threads, most = 0x7fffffff;
    return u32(blocks == 0 ? 1 : blocks < most ? blocks : most);
}

// The last parameter of a Python kernel: how many threads run its body.
struct Threads {
    u64 count;
    u64 container;  // the address of one whose length is the count, or 0
    u64 kind;
};

}  // namespace cunest::detail
