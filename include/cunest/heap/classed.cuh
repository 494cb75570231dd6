// Allocating blocks of up to kLargestClassed bytes.
//
// A thread takes the first of these that it can: a ticket from its shard's cursor, a refill of that
// cursor from the spare slabs, a ticket from another shard, a freed block, new slabs from the host,
// what the cursors of other classes hold.
#pragma once

#include "cursors.cuh"
#include "growth.cuh"

namespace cunest::heap {

// A block of a classed slab: the slab above the index.
using BlockId = u64;
constexpr BlockId kNoBlock = ~0ull;

// The cursor as it was, with the calling lane's own ticket as `next`.
CUNEST_HOT Cursor draw(u32 mask, CursorId id) {
    const Group group(mask, id.at);
    u64 word = 0;
    if (group.rank() == 0) word = fetch_add(id.word(), u64(group.size()) << Cursor::kNextShift);
    return {__shfl_sync(mask, word, group.leader()) + (u64(group.rank()) << Cursor::kNextShift)};
}

CUNEST_HOT BlockId block_of(Cursor ticket, Geometry g) {
    const u32 slabs = __umulhi(ticket.next(), g.capacity_inverse);
    return u64(ticket.first() + slabs) << 32 | (ticket.next() - slabs * g.capacity);
}

// How often a thread looks for tickets in other shards before it asks the host, and before it
// empties their cursors.
constexpr u32 kRoundsBeforeGrowth = 3, kRoundsBeforeSweep = 12;

// While the host is being asked, tens of thousands of groups may be waiting. If each kept reading
// the nest's sets and lock, the thread that installs the grant would queue behind them all. So they
// watch their cursors, and look further in one round of this many.
constexpr u32 kRoundsForEachLook = 16;
constexpr u32 kWaitingRound = 63;  // they pause for about 2 µs
constexpr u16 kHostIsAsked = 1;

// What a group's leader found at a dry cursor. With no slab, `left` is what this try counts towards
// kPatience, and `blocks` may be kHostIsAsked.
CUNEST_HOT Reservation find_or_grow(CursorId id, u32 wanted, u32 round, bool prefer_growth) {
    constexpr Reservation kLookAgain{kNone, 0, 0};
    const bool spares = has_spares(id.nest());
    prefer_growth = prefer_growth && !spares && !load(&id.nest()->no_optional_growth) &&
                    load(&id.nest()->growing_launch) == launch_number();
    if (spares ? reuses_first(id.nest()) : !prefer_growth) {
        const Reservation reserved = reserve_freed(id.nest(), id.size_class(), wanted);
        if (reserved.slab != kNone) return reserved;
    }
    if (spares) {
        reopen(id);
        return kLookAgain;
    }
    const u32 turn = load(&id.nest()->lock);
    if (turn & 1) return {kNone, kHostIsAsked, 0};
    if (round < kRoundsBeforeGrowth) return kLookAgain;
    fence();  // slabs that were granted before this turn must show in the next look
    if (has_spares(id.nest())) return kLookAgain;
    if (prefer_growth || !was_refused(id.nest(), 1)) {
        grow(id.nest(), turn, prefer_growth ? 0 : 1, 0);
        return kLookAgain;
    }
    return {kNone, 0, u16(round < kRoundsBeforeSweep ? 0 : scavenge(id.nest()))};
}

CUNEST_HOT bool spares_are_low(Nest* nest) {
    return find_chunk(nest, kSpareSet, 0).peers * 64 <= load_cached(&nest->held) / 8;
}

// A launch that is growing asks before the spare slabs are gone, so that only one warp waits. The
// CPU does not number its launches. Replays of a graph may share a number, and then keep an eighth
// of the nest spare, within what the host grants merely for speed. That share is enough for the
// last eighth of a launch.
CUNEST_HOT void grow_ahead(Nest* nest) {
    if (!is_wide_launch() || !launch_number() || load(&nest->growing_launch) != launch_number())
        return;
    const Progress progress{load(&nest->progress)};
    if (progress.word && progress.block() >= progress.blocks() - progress.blocks() / 8) return;
    const u32 turn = load(&nest->lock);
    if (turn & 1 || load(&nest->no_optional_growth)) return;
    if (!spares_are_low(nest)) return;
    fence();  // slabs that were granted before this turn must show in the next look
    if (spares_are_low(nest)) grow(nest, turn, 0, 0);
}

// For the lanes of `mask`, whose tickets were no good. They go round together and no lane blocks,
// so groups stay whole and none can starve a lane of its own warp.
CUNEST_COLD BlockId place_slowly(u32 mask, CursorId id, bool elected, bool compact) {
    if (elected) note_progress(id.nest(), compact);
    bool waiting = false;  // for the host
    // One register holds the count towards kPatience, above the round's number.
    for (u32 effort = 0;; effort = afresh(effort + (effort % 256 < 255))) {
        if (elected && refill(id)) grow_ahead(id.nest());
        elected = false;
        // If its cursor has nothing, a lane moves to one that the warp picks at random.
        const u32 luck = __shfl_sync(mask, noise(), __ffs(mask) - 1) / 256;
        const CursorId other = id.in_shard(shard_for(id.nest(), compact, luck));
        const Cursor ours{load(id.word())}, theirs{load(other.word())};
        const bool hop = !is_open(ours) && has_tickets(theirs);
        waiting = waiting && is_dry(ours) && luck / kShards % kRoundsForEachLook != 0;
        const bool dry = is_dry(ours) && !hop && !waiting, drawing = is_open(ours) || hop;
        if (hop) id = other;
        BlockId place = kNoBlock;
        // Tickets are drawn last: a lane that they elect must not then wait for the host.
        if (__any_sync(mask, dry)) {
            const Group group(mask, dry ? id.at : 0);
            Reservation found{kNone, 0, 0};
            if (dry && group.rank() == 0) {
                found =
                    find_or_grow(id, group.size(), effort % 256, ours.word & Cursor::kPreferGrowth);
            }
            const u32 numbers = __shfl_sync(mask, found.blocks | found.left << 16, group.leader());
            found = {__shfl_sync(mask, found.slab, group.leader()), u16(numbers),
                     u16(numbers >> 16)};
            if (found.slab == kNone) {
                effort += found.left * 256;
                waiting |= found.blocks == kHostIsAsked;
            } else if (group.rank() < found.blocks) {
                place = u64(found.slab) << 32 | claim_freed(found, group.rank(), id.size_class());
            }
        }
        const u32 open = __ballot_sync(mask, drawing);
        if (drawing) {
            const Cursor ticket = draw(open, id);
            if (has_tickets(ticket)) place = block_of(ticket, geometry(id.size_class()));
            elected = elects(ticket);
        }
        const bool done = place != kNoBlock || effort / 256 >= kPatience;
        const bool urgent = __any_sync(mask, elected || done);
        const bool all_wait = __all_sync(mask, waiting);
        mask = __ballot_sync(mask, !done);
        if (done) return place;
        if (!urgent) pause(all_wait ? kWaitingRound : effort % 256);
    }
}

// Costs a group of lanes one atomic, and each lane one store.
// `slowly` is `place_slowly`, which a caller may hide from the compiler.
CUNEST_HOT void* allocate_classed(Nest* nest, bool compact, u32 bytes, u32 size_class,
                                  decltype(&place_slowly) slowly) {
    const CursorId id = CursorId::of(nest, shard_for(nest, compact, processor()), size_class);
    const u32 mask = per_lane(__activemask());
    Geometry g = geometry(size_class);
    const Cursor ticket = draw(mask, id);
    const bool spent = !has_tickets(ticket);
    const u32 unserved = __ballot_sync(mask, spent);
    BlockId place = block_of(ticket, g);
    if (spent) {
        place = slowly(unserved, id, elects(ticket), compact);
        if (place == kNoBlock) record_failure(id.nest(), bytes);
        g = geometry(id.size_class());  // cheaper than keeping it in registers through the call
    }
    // Lanes that have slept do not rejoin their warp unless told to.
    __syncwarp(mask);
    if (place == kNoBlock) return nullptr;
    const u32 slab = u32(place >> 32), index = u32(place);
    asked_sizes(slab, g)[index] = u16(bytes);
    return at_offset<char>(slab_offset(slab) + index * g.bytes);
}

}  // namespace cunest::heap
