// A nest's sets of slabs: bitmaps of three levels, changed without locks.
//
// Whoever makes a word non-zero sets its bit in the level above. Whoever clears an upper bit reads
// the word below it again afterwards, and sets the bit again if that word has gained a member. So a
// member can be hidden only while one of these two is under way.
#pragma once

#include "context.cuh"

namespace cunest::heap {

CUNEST_HOT Page* page_of(Nest* nest, u32 zone) {
    // A zone keeps its page, so any cached value but 0 is right.
    u32 slab = nest->pages[zone];
    if (!slab) slab = load(&nest->pages[zone]);
    return at_offset<Page>(slab_offset(slab));
}

CUNEST_HOT u64* chunk_word(Nest* nest, u32 set, u32 chunk) {
    return &page_of(nest, chunk / 64)->slabs[set][chunk % 64];
}

CUNEST_HOT void mark_zone(Nest* nest, u32 set, u32 zone) {
    fetch_or(&nest->zones[set][zone / 64], 1ull << zone % 64);
}

CUNEST_HOT void mark_chunk(Nest* nest, u32 set, u32 chunk) {
    u64* chunks = &page_of(nest, chunk / 64)->chunks[set];
    if (fetch_or(chunks, 1ull << chunk % 64) == 0) mark_zone(nest, set, chunk / 64);
}

CUNEST_HOT void insert(Nest* nest, u32 set, u32 chunk, u64 slabs) {
    if (fetch_or(chunk_word(nest, set, chunk), slabs) == 0) mark_chunk(nest, set, chunk);
}

// Clears the upper bit of a zone or a chunk that was seen empty. Each fence keeps the second look
// behind the clearing; a member that came in between would otherwise stay hidden.
CUNEST_HOT void unmark_zone(Nest* nest, u32 set, u32 zone) {
    fetch_and(&nest->zones[set][zone / 64], ~(1ull << zone % 64));
    fence();
    if (load(&page_of(nest, zone)->chunks[set])) mark_zone(nest, set, zone);
}

CUNEST_HOT void unmark_chunk(Nest* nest, u32 set, u32 chunk) {
    fetch_and(&page_of(nest, chunk / 64)->chunks[set], ~(1ull << chunk % 64));
    fence();
    if (load(chunk_word(nest, set, chunk))) mark_chunk(nest, set, chunk);
}

// One of the set's lowest `choices` zones, or kNone. Only after a fence is it sure to see new
// zones.
CUNEST_HOT u32 find_zone(Nest* nest, u32 set, u32 choices) {
    u32 word = 0;
    do {
        const u64 zones = load(&nest->zones[set][word]);
        if (zones) return word * 64 + any_bit(zones, choices);
    } while (++word < nest->zone_words);
    return kNone;
}

struct Chunk {
    u64 slabs;  // 0 if the set is empty
    u32 index;
};

// A chunk with members. A `spread` of 0 gives the lowest, which keeps a quiet heap compact; any
// other picks at random within that many zones, which keeps a busy one free of contention.
CUNEST_HOT Chunk find_chunk(Nest* nest, u32 set, u32 spread) {
    for (;;) {
        const u32 zone = find_zone(nest, set, spread);
        if (zone == kNone) return {};
        const u64 chunks = load(&page_of(nest, zone)->chunks[set]);
        if (!chunks) {
            unmark_zone(nest, set, zone);
            continue;
        }
        const u32 chunk = zone * 64 + any_bit(chunks, spread ? 64 : 1);
        const u64 slabs = load(chunk_word(nest, set, chunk));
        if (slabs) return {slabs, chunk};
        unmark_chunk(nest, set, chunk);
    }
}

}  // namespace cunest::heap
