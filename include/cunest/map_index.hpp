// A map's index and its sizes. Kernels and the host share this file. Nothing stored depends on it.
//
// The index is open addressing with linear probing. A slot has the top 28 bits of a key's hash,
// which is all that a larger table needs to place it, and the entry's offset in the arena.
//
// A key's hash is that of its integers' bytes end to end, and of each string's length (four bytes)
// and bytes. So the host, which has only a table of a key's parts, finds what kernels inserted.
#pragma once

#include "map_layout.hpp"

namespace cunest::detail {

class Hasher {
public:
    // `value` has no bits beyond its `bytes`. With constant sizes, the branches fold away.
    CUNEST_SHARED void add(u64 value, u32 bytes) {
        if (used_ == 8) flush();
        word_ |= value << 8 * used_;
        if ((used_ += bytes) <= 8) return;
        const u32 spilt = used_ - 8;
        flush();
        word_ = value >> 8 * (bytes - spilt), used_ = spilt;
    }

    CUNEST_SHARED u64 finish() {
        flush();
        return state_ * kOdd;
    }

private:
    static constexpr u64 kOdd = 0x9e3779b97f4a7c15ull;  // 2^64 over the golden ratio

    // A product's high bits depend on all of its factor, and the shifts bring them down again.
    CUNEST_SHARED void flush() {
        u64 x = (state_ ^ word_) + kOdd;
        x = (x ^ x >> 32) * kOdd;
        x = (x ^ x >> 29) * kOdd;
        state_ = x ^ x >> 32;
        word_ = used_ = 0;
    }

    u64 state_ = 0, word_ = 0;
    u32 used_ = 0;
};

constexpr u32 kTagShift = 36;
constexpr u64 kAddressMask = (1ull << kTagShift) - 1;
// In place of an offset. A pending slot is taken, and its entry is still being made.
constexpr u64 kPending = 1, kTombstone = 2;

CUNEST_SHARED u64 tag_of(u64 hash_or_slot) { return hash_or_slot & ~kAddressMask; }
CUNEST_SHARED u64 home_of(u64 hash_or_slot, u32 bits) {
    return tag_of(hash_or_slot) >> (64 - bits);
}
CUNEST_SHARED bool has_entry(u64 slot) { return (slot & kAddressMask) > kTombstone; }
CUNEST_SHARED u64 slot_of(u64 hash, u64 offset) { return tag_of(hash) | offset / kEntryAlign; }
CUNEST_SHARED u64 offset_in(u64 slot) { return (slot & kAddressMask) * kEntryAlign; }

CUNEST_SHARED u32 bits_for(u64 capacity) {
    u32 bits = kFewestBits;
    while (most_entries(bits) < capacity) ++bits;
    return bits;
}

CUNEST_SHARED u64 least_after(u64 capacity) { return capacity + capacity / 4 + 1; }

// The usual next capacity. A large index takes two segments, to 33/64 and then 13/16 of its slots.
// That keeps entries, index and retired tables within four times the bytes of 16-byte pairs.
CUNEST_SHARED u64 step_for(u64 least) {
    const u32 bits = bits_for(least);
    const u64 half_way = (u64(33) << bits) / 64;
    return bits >= 10 && least <= half_way ? half_way : most_entries(bits);
}

// Whether a map with no ticket left grows, rather than using its erased entries again.
CUNEST_SHARED bool is_crowded(u64 live, u64 capacity) {
    return live > capacity - (capacity + 3) / 4;
}

}  // namespace cunest::detail
