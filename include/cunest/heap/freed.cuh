// Freed blocks of classed slabs: putting them back, and taking them again.
//
// A freed block is a set bit and one unit of its slab's count. `free` sets the bit and then adds to
// the count; a taker subtracts from the count and then clears a bit. So whoever holds a unit is
// sure to find a bit, and a slab whose count equals its capacity has nobody at work in it.
#pragma once

#include "faults.cuh"
#include "spares.cuh"

namespace cunest::heap {

// Moves a slab to the set where it belongs, after its count has risen.
CUNEST_HOT void refile(u32 slab, u32 size_class, u32 before, u32 after) {
    Nest* nest = holder_of(slab);
    const u64 bit = 1ull << slab % 64;
    const u32 unused = make_state(kFirstClass + size_class, geometry(size_class).capacity);
    if (after == count_of(unused) &&
        compare_swap(&entry_of(slab)->state, unused, make_state(kSpare, 0)) == unused) {
        if (before) {
            fetch_and(chunk_word(nest, size_class, slab / 64), ~bit);
            fence();  // or this could undo the listing of the slab's next use
        }
        insert(nest, kSpareSet, slab / 64, bit);
    } else if (!before) {
        insert(nest, size_class, slab / 64, bit);
    }
}

CUNEST_COLD void refile_out_of_line(u32 slab, u32 size_class, u32 before, u32 after) {
    refile(slab, size_class, before, after);
}

// The index of the block that starts at `p`. Any other pointer into a classed slab is a fault.
CUNEST_HOT u32 index_of(const void* p, Geometry g) {
    const u32 within = u32(offset_of(p)) % kSlabBytes, index = __umulhi(within, g.bytes_inverse);
    if (index * g.bytes != within || index >= g.capacity) fault(kInvalidFree, u64(p));
    return index;
}

// Costs a group of lanes two atomics, if it frees blocks in the order in which it got them.
CUNEST_HOT void release_classed(void* p, u32 size_class) {
    const Geometry g = geometry(size_class);
    const u32 slab = slab_of(p), index = index_of(p, g);
    const u32 mask = __activemask();
    const Group group(mask, slab << 6 | index / 64);
    const u32 rank = group.rank();
    const bool in_step = index == __shfl_sync(mask, index, group.leader()) + rank;
    const bool as_one = !(__ballot_sync(mask, !in_step) & group.lanes);
    // Every lane's last writes to its block must land before those of the block's next user.
    __syncwarp(mask);
    u64 twice = 0;
    if (!as_one || rank == 0) {
        const u64 bits = bit_range(index % 64, as_one ? group.size() : 1);
        twice = fetch_or_release(freed_bits(slab, g) + index / 64, bits) & bits;
    }
    // The vote also holds the count back until all of the group's bits are set.
    const bool sound = !(__ballot_sync(per_lane(mask), twice != 0) & group.lanes);
    if (twice) fault(kDoubleFree, u64(p) + (lowest_bit(twice) - index % 64) * g.bytes);
    if (!sound || rank) return;
    const u32 before = count_of(fetch_add(&entry_of(slab)->state, group.size()));
    const u32 after = before + group.size();
    if (!before || after == g.capacity) refile_out_of_line(slab, size_class, before, after);
}

CUNEST_HOT bool has_freed(u32 state, u32 size_class) {
    return kind_of(state) == kFirstClass + size_class && count_of(state);
}

// Takes a slab that was seen to have no freed blocks out of its class's set.
CUNEST_HOT void unlist(Nest* nest, u32 size_class, u32 slab) {
    if (!clear_bit(chunk_word(nest, size_class, slab / 64), slab % 64)) return;
    if (has_freed(load(&entry_of(slab)->state), size_class)) {
        insert(nest, size_class, slab / 64, 1ull << slab % 64);
    }
}

// Freed blocks of one slab that a group of lanes may claim.
struct Reservation {
    u32 slab;    // kNone if the class has no freed blocks
    u16 blocks;  // 0 if other threads were quicker
    u16 left;    // how many the slab still had for others
};

CUNEST_HOT Reservation reserve_freed(Nest* nest, u32 size_class, u32 wanted) {
    const Chunk chunk = find_chunk(nest, size_class, 64);
    if (!chunk.slabs) return {kNone, 0, 0};
    const u32 slab = chunk.index * 64 + any_bit(chunk.slabs);
    // The class and the count change in one word, so a slab that has turned to another use since
    // it was listed cannot be taken from.
    u32 state = load(&entry_of(slab)->state), got = 0;
    CUNEST_ROLLED
    for (u32 tries = 0; !got && has_freed(state, size_class); ++tries) {
        if (tries == 3) return {slab, 0, 0};
        const u32 blocks = least(wanted, count_of(state));
        const u32 found = compare_swap(&entry_of(slab)->state, state, state - blocks);
        if (found == state) got = blocks;
        state = found - got;
    }
    if (!has_freed(state, size_class)) unlist(nest, size_class, slab);
    return {slab, u16(got), u16(state)};
}

// The freed block that has `skip` others below it, by a cached and perhaps outdated bitmap.
CUNEST_HOT u32 guess_freed(const u64* bitmap, u32 words, u32 skip) {
    CUNEST_ROLLED
    for (u32 word = 0; word < words; word += 2) {
        const Granule bits = *reinterpret_cast<const Granule*>(bitmap + word);
        const u32 low = __popcll(bits.low), both = low + __popcll(bits.high);
        if (skip < both) {
            const bool upper = skip >= low;
            return (word + upper) * 64 +
                   nth_bit(upper ? bits.high : bits.low, upper ? skip - low : skip);
        }
        skip -= both;
    }
    return __umulhi(noise(), words * 64);
}

// The index of a freed block, for one lane of a group that has reserved some. Each reservation aims
// above those that come after it, so most lanes get a block of their own with one atomic.
CUNEST_HOT u32 claim_freed(Reservation reserved, u32 rank, u32 size_class) {
    const Geometry g = geometry(size_class);
    u64* bitmap = freed_bits(reserved.slab, g);
    const u32 words = (g.capacity + 63) / 64;
    if (rank * 4 < words) prefetch(bitmap + rank * 4);
    u32 index = guess_freed(bitmap, words, reserved.left + rank);
    u64 bits = index < g.capacity;
    CUNEST_ROLLED
    for (u32 looks = 0; looks < 1u << 24; ++looks) {
        const u64 bit = 1ull << index % 64;
        if (bits && index < g.capacity) {
            bits = fetch_and(bitmap + index / 64, ~bit);
            if (bits & bit) return index;
        } else {
            index = (index < 64 ? words * 64 : index) - 64;
            bits = load(bitmap + index / 64);
        }
        if (bits) index = index / 64 * 64 + any_bit(bits);
    }
    fault(kOverwritten, u64(at_offset<char>(slab_offset(reserved.slab))));
}

}  // namespace cunest::heap
