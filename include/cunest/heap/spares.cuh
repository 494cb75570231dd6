// Runs of adjacent slabs, out of a nest's spare set and back. Clearing a slab's bit claims it.
#pragma once

#include "sets.cuh"

namespace cunest::heap {

struct Run {
    u32 first;
    u32 length;  // 0 for none
};

// The slabs of a run that lie in its first chunk.
CUNEST_HOT u32 in_first_chunk(u32 first, u32 length) { return least(length, 64 - first % 64); }

CUNEST_HOT void add_spares(Nest* nest, u32 first, u32 length) {
    while (length) {
        const u32 count = in_first_chunk(first, length);
        insert(nest, kSpareSet, first / 64, bit_range(first % 64, count));
        first += count;
        length -= count;
    }
}

// For slabs that were in use, and that the caller alone can reach.
CUNEST_HOT void retire_slabs(Nest* nest, u32 first, u32 length) {
    CUNEST_ROLLED
    for (u32 i = 0; i < length; ++i) store(&entry_of(first + i)->state, make_state(kSpare, 0));
    fence();  // these entries must not land on top of the next user's
    add_spares(nest, first, length);
}

// Claims from `fewest` to `most` slabs within one chunk. `most` is at most 64.
CUNEST_HOT Run claim_in_chunk(Nest* nest, Chunk chunk, u32 fewest, u32 most, bool crowded) {
    for (;;) {
        const u64 starts = run_starts(chunk.slabs, fewest);
        if (!starts) return {};
        // Contenders start at different multiples of their size, so that they rarely collide and
        // leave few scraps.
        const u32 from = crowded ? noise() >> 26 & -power_of_two_from(most) : 0;
        const u32 start = starts >> from ? from + lowest_bit(starts >> from) : lowest_bit(starts);
        const u32 length = least(run_at(chunk.slabs, start), most);
        const u64 wanted = bit_range(start, length);
        const u64 before = fetch_and(chunk_word(nest, kSpareSet, chunk.index), ~wanted);
        if ((before & wanted) == wanted) return {chunk.index * 64 + start, length};
        if (before & wanted) insert(nest, kSpareSet, chunk.index, before & wanted);
        chunk.slabs = before;
        crowded = true;
    }
}

// Claims just these slabs, or none. Rivals go upwards too, so one of them always gets through.
CUNEST_HOT bool claim_exactly(Nest* nest, u32 first, u32 length) {
    for (u32 next = first; next < first + length;) {
        const u32 count = in_first_chunk(next, first + length - next);
        const u64 wanted = bit_range(next % 64, count);
        u64 got = 0;
        const u32* page = &nest->pages[next >> kZoneShift];  // it never changes again once set
        if (next < kFirstControlSlab && (load_cached(page) || load(page))) {
            got = fetch_and(chunk_word(nest, kSpareSet, next / 64), ~wanted) & wanted;
        }
        if (got != wanted) {
            if (got) insert(nest, kSpareSet, next / 64, got);
            add_spares(nest, first, next - first);
            return false;
        }
        next += count;
    }
    return true;
}

// Where the lowest run of `length` spare slabs starts, from chunk `from` on; or kNone. It reads
// through the first-level cache, so it sees the set as it was at the caller's last fence, or later.
CUNEST_HOT u32 find_run(Nest* nest, u32 length, u32 from) {
    const u32 end = load(&nest->zone_words) * 64 * 64;
    u32 reach = 0;  // spare slabs that end where this chunk starts
    for (u32 chunk = from; chunk < end; ++chunk) {
        const u32 zone = chunk / 64;
        if (!(load_cached(&nest->zones[kSpareSet][zone / 64]) >> zone % 64)) {
            chunk |= 64 * 64 - 1;
            reach = 0;
        } else if (!load_cached(&nest->pages[zone])) {
            chunk |= 63;
            reach = 0;
        } else {
            const u64 slabs = load_cached(chunk_word(nest, kSpareSet, chunk));
            if (reach + run_at(slabs, 0) >= length) return chunk * 64 - reach;
            const u64 starts = length < 64 ? run_starts(slabs, length) : 0;
            if (starts) return chunk * 64 + lowest_bit(starts);
            reach = ~slabs ? __clzll(~slabs) : reach + 64;
        }
    }
    return kNone;
}

// Claims `length` slabs wherever they are, and gives the first or kNone.
CUNEST_HOT u32 claim_anywhere(Nest* nest, u32 length) {
    for (u32 first = 0;;) {
        fence();  // or a run that another thread has claimed would be found again and again
        first = find_run(nest, length, first / 64);
        if (first == kNone || claim_exactly(nest, first, length)) return first;
    }
}

}  // namespace cunest::heap
