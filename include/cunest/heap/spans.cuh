// Blocks in spans of slabs: large ones, and the packed ones that the host uploads.
#pragma once

#include "cursors.cuh"
#include "growth.cuh"

namespace cunest::heap {

CUNEST_HOT void format_tail(Nest* nest, u32 head, u32 from, u32 end) {
    const Granule tail{make_state(kTail, 0) | u64(head) << 32, nest->owner};
    Slab* entry = entry_of(from);
    const auto mark = [&](u32 i) { *reinterpret_cast<Granule*>(entry + i) = tail; };
    // A whole GPU may be waiting for a block of thousands of slabs.
    CUNEST_ROLLED
    for (; from + 8 <= end; from += 8, entry += 8) {
        for (u32 i = 0; i < 8; ++i) mark(i);
    }
    CUNEST_ROLLED
    for (; from < end; ++from, ++entry) mark(0);
}

// A few tries at chunks picked at random, which many threads can make at once.
CUNEST_HOT u32 claim_nearby(Nest* nest, u32 length) {
    CUNEST_ROLLED
    for (u32 spread = 0; spread < 8; ++spread) {
        const Chunk chunk = find_chunk(nest, kSpareSet, spread);
        if (!chunk.slabs) break;
        const Run run = claim_in_chunk(nest, chunk, length, length, spread);
        if (run.length) return run.first;
    }
    return kNone;
}

// A block of `bytes` that takes `length` slabs.
CUNEST_COLD void* allocate_large(Nest* nest, u64 bytes, u32 length, bool compact) {
    note_progress(nest, compact);
    u32 first = kNone;
    for (u32 round = 0, spent = 0; first == kNone; ++round) {
        if (spent >= kPatience) return record_failure(nest, bytes);
        if (round) pause(round);
        const u32 turn = load(&nest->lock);
        if (turn & 1) continue;
        fence();  // slabs that were granted before this turn must show in the search
        if (length <= 64) first = claim_nearby(nest, length);
        if (first == kNone) first = claim_anywhere(nest, length);
        if (first != kNone) break;
        if (was_refused(nest, length)) {
            spent += scavenge(nest);
        } else {
            store(&nest->saves_spares, 1u);
            first = grow(nest, turn, length, length);
        }
    }
    Slab* entry = entry_of(first);
    entry->state = make_state(kLarge, 0);
    entry->owner = nest->owner;
    entry->bytes = bytes;
    entry->length = length;
    format_tail(nest, first, first + 1, first + length);
    return at_offset<char>(slab_offset(first));
}

// Gives up the slabs that a large block no longer needs, or claims the spare ones that follow it.
CUNEST_HOT bool resize_large(u32 head, u64 bytes) {
    Nest* nest = holder_of(head);
    Slab* entry = entry_of(head);
    const u32 length = u32(load(&entry->length)), needed = bytes ? slabs_for(bytes) : 1;
    if (needed > length) {
        if (!claim_exactly(nest, head + length, needed - length)) return false;
        format_tail(nest, head, head + length, head + needed);
    }
    store(&entry->bytes, bytes);
    store(&entry->length, u64(needed));
    if (needed < length) retire_slabs(nest, head + needed, length - needed);
    return true;
}

CUNEST_HOT u32 head_of(u32 slab) {
    const bool tail = kind_of(load(&entry_of(slab)->state)) == kTail;
    return tail ? least(load(&entry_of(slab)->link), slab) : slab;
}

CUNEST_HOT u64 mark_offset(u32 head, u64 offset) {
    return slab_offset(head) + (offset - slab_offset(head)) / kGranule;
}

// Whole granules that a packed block no longer needs become a gap.
CUNEST_HOT bool resize_packed(u32 head, Block block, u64 bytes) {
    if (bytes > block.room) return false;
    const u64 granules = bytes ? (bytes + kGranule - 1) / kGranule : 1;
    volatile u8* marks = at_offset<u8>(mark_offset(head, block.start));
    if (granules * kGranule < block.room) marks[granules] = kMarkStart | kMarkFreed;
    marks[0] = kMarkStart | u8(granules * kGranule - bytes);
    return true;
}

CUNEST_HOT void release_packed(void* p, u32 head) {
    Slab* entry = entry_of(head);
    const u64 within = offset_of(p) - slab_offset(head), at = mark_offset(head, offset_of(p));
    const u32 length = u32(load(&entry->length));
    if (within % kGranule || within < marks_bytes(length) || within >= load(&entry->bytes)) {
        fault(kInvalidFree, u64(p));
    }
    u32* word = at_offset<u32>(at & ~3ull);
    const u32 shift = at % 4 * 8;
    if (!(load(word) >> shift & kMarkStart)) fault(kInvalidFree, u64(p));
    // Released: the block's last writes must land before those of the span's next user.
    if (fetch_or_release(word, u32(kMarkFreed) << shift) >> shift & kMarkFreed) {
        fault(kDoubleFree, u64(p));
    }
    if (count_of(fetch_add(&entry->state, ~0u)) == 1) retire_slabs(holder_of(head), head, length);
}

// For any pointer into a slab that is not classed.
CUNEST_COLD void release_spanned(void* p) {
    const u32 head = head_of(slab_of(p));
    Slab* entry = entry_of(head);
    const u32 state = load(&entry->state), kind = kind_of(state);
    if (kind == kPacked) return release_packed(p, head);
    if (kind == kSpare) fault(kDoubleFree, u64(p));
    if (kind != kLarge || offset_of(p) != slab_offset(head)) fault(kInvalidFree, u64(p));
    if (compare_swap(&entry->state, state, make_state(kSpare, 0)) != state) {
        fault(kDoubleFree, u64(p));
    }
    retire_slabs(holder_of(head), head, u32(load(&entry->length)));
}

}  // namespace cunest::heap
