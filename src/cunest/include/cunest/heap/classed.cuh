// Allocating blocks of up to kLargestClassed bytes.
//
// A thread takes the first of these that it can: a ticket from its shard's cursor, a refill of that
// cursor from the spare slabs, a freed block, new slabs from the host, what other cursors hold.
#pragma once

#include "cursors.cuh"
#include "growth.cuh"

namespace cunest::heap {

// A block of a classed slab: the slab above the index.
using Place = u64;
constexpr Place kNowhere = ~0ull;

// The cursor as it was, with the calling lane's own ticket as `next`.
CUNEST_HOT Cursor draw(u32 mask, CursorId id) {
    const Group group(mask, id.at);
    u64 word = 0;
    if (group.rank() == 0) word = fetch_add(id.word(), u64(group.size()) << Cursor::kNextShift);
    return {__shfl_sync(mask, word, group.leader()) + (u64(group.rank()) << Cursor::kNextShift)};
}

CUNEST_HOT Place place_of(Cursor ticket, Geometry g) {
    const u32 slabs = __umulhi(ticket.next(), g.capacity_inverse);
    return u64(ticket.first() + slabs) << 32 | (ticket.next() - slabs * g.capacity);
}

// What a group's leader found at a dry cursor: a slab and the blocks reserved in it, or kNone and
// how much patience that cost.
CUNEST_HOT Run forage(CursorId id, u32 wanted) {
    Nest* nest = id.nest();
    if (find_zone(nest, kSpareSet, 1) != kNone) {
        reopen(id);
        return {kNone, 0};
    }
    const Run freed = reserve_freed(nest, id.size_class(), wanted);
    if (freed.first != kNone) return freed;
    const u32 turn = load(&nest->lock);
    fence();  // slabs that were granted before this turn must show in the next look
    if (turn & 1 || find_zone(nest, kSpareSet, 1) != kNone) return {kNone, 0};
    if (was_refused(nest, 1)) return {kNone, scavenge(nest)};
    grow(nest, turn, 1, 0);
    return {kNone, 0};
}

// For the lanes of `mask`, whose tickets were no good. They go round together and no lane blocks,
// so groups stay whole and none can starve a lane of its own warp.
CUNEST_COLD Place place_slowly(u32 mask, CursorId id, bool elected) {
    for (u32 round = 0, spent = 0;; ++round) {
        if (elected) refill(id);
        elected = false;
        Place place = kNowhere;
        const Cursor cursor{load(id.word())};
        const u32 dry = __ballot_sync(mask, is_dry(cursor));
        const u32 open = __ballot_sync(mask, is_open(cursor));
        // Tickets are drawn last: a lane that they elect must not then wait for the host.
        if (dry >> lane() & 1) {
            const Group group(dry, id.at);
            Run found{};
            if (group.rank() == 0) found = forage(id, group.size());
            const u32 slab = __shfl_sync(dry, found.first, group.leader());
            const u32 number = __shfl_sync(dry, found.length, group.leader());
            if (slab == kNone) {
                spent += number;
            } else if (group.rank() < number) {
                place = u64(slab) << 32 | claim_freed(slab, id.size_class());
            }
        }
        __syncwarp(mask);
        if (open >> lane() & 1) {
            const Cursor ticket = draw(open, id);
            if (ticket.next() < ticket.limit()) place = place_of(ticket, geometry(id.size_class()));
            elected = elects(ticket);
        }
        const bool done = place != kNowhere || spent >= kPatience;
        const bool urgent = __any_sync(mask, elected);
        mask = __ballot_sync(mask, !done);
        if (done) return place;
        if (!urgent) pause(round);
    }
}

// Costs a group of lanes one atomic, and each lane one store.
CUNEST_HOT void* allocate_classed(Nest* nest, u32 bytes, u32 size_class) {
    const CursorId id = CursorId::of(nest, processor() % kShards, size_class);
    const u32 mask = __activemask();
    Geometry g = geometry(size_class);
    const Cursor ticket = draw(mask, id);
    const bool spent = ticket.next() >= ticket.limit();
    const u32 unserved = __ballot_sync(mask, spent);
    Place place = place_of(ticket, g);
    if (spent) {
        place = place_slowly(unserved, id, elects(ticket));
        if (place == kNowhere) return record_failure(id.nest(), bytes);
        g = geometry(id.size_class());  // cheaper than keeping it in registers through the call
    }
    const u32 slab = u32(place >> 32), index = u32(place);
    asked_sizes(slab, g)[index] = u16(bytes);
    return at_offset<char>(slab_offset(slab) + index * g.bytes);
}

}  // namespace cunest::heap
