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

// True for the one thread that found the bit set.
CUNEST_HOT bool clear_bit(u64* word, u32 bit) { return fetch_and(word, ~(1ull << bit)) >> bit & 1; }

// For a zone or a chunk that was seen empty.
CUNEST_HOT void unmark_zone(Nest* nest, u32 set, u32 zone) {
    if (!clear_bit(&nest->zones[set][zone / 64], zone % 64)) return;
    if (load(&page_of(nest, zone)->chunks[set])) mark_zone(nest, set, zone);
}

CUNEST_HOT void unmark_chunk(Nest* nest, u32 set, u32 chunk) {
    if (!clear_bit(&page_of(nest, chunk / 64)->chunks[set], chunk % 64)) return;
    if (load(chunk_word(nest, set, chunk))) mark_chunk(nest, set, chunk);
}

struct Bits {
    u64 word;  // 0 if the set is empty
    u32 index;
};

// The set's first word of zones that is not 0. Only after a fence is it sure to see new zones.
CUNEST_HOT Bits first_zones(Nest* nest, u32 set) {
    Bits zones{0, 0};
    do {
        zones.word = load(&nest->zones[set][zones.index]);
    } while (!zones.word && ++zones.index < nest->zone_words);
    return zones;
}

CUNEST_HOT bool has_spares(Nest* nest) { return first_zones(nest, kSpareSet).word; }

struct Chunk {
    u64 slabs;  // 0 if the set is empty
    u32 index;
    u32 peers;  // roughly how many chunks have members
};

// A chunk with members. A `spread` of 0 gives the lowest, which keeps a quiet heap compact; any
// other picks at random within that many zones, which keeps a busy one free of contention.
CUNEST_HOT Chunk find_chunk(Nest* nest, u32 set, u32 spread) {
    for (;;) {
        const Bits zones = first_zones(nest, set);
        if (!zones.word) return {};
        const u32 zone = zones.index * 64 + any_bit(zones.word, spread);
        const u64 chunks = load(&page_of(nest, zone)->chunks[set]);
        if (!chunks) {
            unmark_zone(nest, set, zone);
            continue;
        }
        const u32 chunk = zone * 64 + any_bit(chunks, spread ? 64 : 1);
        const u64 slabs = load(chunk_word(nest, set, chunk));
        if (slabs) return {slabs, chunk, u32(__popcll(zones.word) - 1) * 64 + __popcll(chunks)};
        unmark_chunk(nest, set, chunk);
    }
}

}  // namespace cunest::heap
