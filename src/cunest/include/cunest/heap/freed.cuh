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
    const bool sound = !(__ballot_sync(mask, twice != 0) & group.lanes);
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
    const u64 bit = 1ull << slab % 64;
    fetch_and(chunk_word(nest, size_class, slab / 64), ~bit);
    fence();  // a block freed before the bit was cleared must show in the second look
    if (has_freed(load(&entry_of(slab)->state), size_class))
        insert(nest, size_class, slab / 64, bit);
}

// Reserves up to `wanted` freed blocks of one slab, and gives the slab and their number. The slab
// is kNone if the class has no freed blocks. The number is 0 if other threads were quicker.
CUNEST_HOT Run reserve_freed(Nest* nest, u32 size_class, u32 wanted) {
    const Chunk chunk = find_chunk(nest, size_class, 64);
    if (!chunk.slabs) return {kNone, 0};
    const u32 slab = chunk.index * 64 + any_bit(chunk.slabs);
    // The class and the count change in one word, so a slab that has turned to another use since
    // it was listed cannot be taken from.
    u32 state = load(&entry_of(slab)->state), got = 0;
    CUNEST_ROLLED
    for (u32 tries = 0; !got && has_freed(state, size_class); ++tries) {
        if (tries == 4) return {slab, 0};
        const u32 blocks = least(wanted, count_of(state));
        const u32 found = compare_swap(&entry_of(slab)->state, state, state - blocks);
        if (found == state) got = blocks;
        state = found - got;
    }
    if (!has_freed(state, size_class)) unlist(nest, size_class, slab);
    return {slab, got};
}

// The index of a freed block, for a thread that has reserved one in `slab`.
CUNEST_HOT u32 claim_freed(u32 slab, u32 size_class) {
    const Geometry g = geometry(size_class);
    u64* bitmap = freed_bits(slab, g);
    const u32 words = (g.capacity + 63) / 64;
    u32 word = __umulhi(noise(), words);
    CUNEST_ROLLED
    for (u32 looks = 0; looks < 1u << 22; ++looks) {
        for (u64 bits = load(bitmap + word); bits;) {
            const u32 bit = any_bit(bits);
            if (word * 64 + bit >= g.capacity) break;
            bits = fetch_and(bitmap + word, ~(1ull << bit));
            if (bits >> bit & 1) return word * 64 + bit;
        }
        if (++word == words) word = 0;
    }
    fault(kOverwritten, u64(at_offset<char>(slab_offset(slab))));
}

}  // namespace cunest::heap
