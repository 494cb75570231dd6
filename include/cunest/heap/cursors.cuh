// Filling cursors with runs of spare slabs, and emptying them when memory is short.
//
// The one thread whose ticket equals a cursor's limit refills it. It never waits for anything, so
// the threads that poll the cursor meanwhile cannot be kept long.
#pragma once

#include "freed.cuh"

namespace cunest::heap {

// A run has tickets in proportion to the threads that are waiting for it, so a busy cursor is
// rarely empty and a quiet one ties up one slab. It takes only a small share of the spare
// slabs, or some cursors would sit on memory while others ran dry.
constexpr u32 kTicketsPerWaiter = 64;
constexpr u32 kMostTickets = 16384;
constexpr u32 kRunsInSpares = 1024;
// A wide launch meets refills all the time with such short runs, so there a crowd takes more.
constexpr u32 kRunsForEachCrowdedShard = 2;
constexpr u32 kBusyWaiters = 33;  // more than one warp

constexpr u64 kDryCursor = Cursor::kClosed | Cursor::kDry;

CUNEST_HOT bool is_dry(Cursor c) { return c.word & Cursor::kDry; }
CUNEST_HOT bool is_open(Cursor c) { return !(c.word & Cursor::kClosed) && c.next() <= c.limit(); }
CUNEST_HOT bool has_tickets(Cursor c) { return c.next() < c.limit(); }
CUNEST_HOT bool elects(Cursor c) { return !(c.word & Cursor::kClosed) && c.next() == c.limit(); }

// A cursor is named by its offset from the first control slab, which tells its nest, shard and
// class.
struct CursorId {
    u32 at;

    static constexpr u32 kFirst = sizeof(Nest) - sizeof(u64) * kShards * kClasses;

    CUNEST_HOT static CursorId of(const Nest* nest, u32 shard, u32 size_class) {
        return {u32(offset_of(nest)) + kFirst + (shard * kClasses + size_class) * 8};
    }
    CUNEST_HOT u64* word() const {
        return at_offset<u64>(slab_offset(kFirstControlSlab) + afresh(at));
    }
    CUNEST_HOT Nest* nest() const {
        return nest_at(kFirstControlSlab + (afresh(at) >> kSlabShift));
    }
    CUNEST_HOT CursorId in_shard(u32 other) const {
        return {at + (other - shard()) * kClasses * 8};
    }
    CUNEST_HOT u32 shard() const { return (afresh(at) % kSlabBytes - kFirst) / 8 / kClasses; }
    CUNEST_HOT u32 size_class() const { return (afresh(at) % kSlabBytes - kFirst) / 8 % kClasses; }
};
static_assert(u32(slab_offset(kFirstControlSlab)) == 0 &&
              kControlSlabs * u64(kSlabBytes) == 1ull << 32);

// Each cursor in use ties up a slab, and growing lists pass through many classes. So containers
// keep to the first shards, in proportion to the nest's size.
constexpr u32 kSlabsForEachShard = 64, kFewestShards = 8;

// The logarithm of the number of those shards.
CUNEST_HOT u32 compact_shard_bits(u32 held) {
    return least(31 - __clz(held / kSlabsForEachShard | kFewestShards), kShardBits);
}

// The shard that any `number` stands for. Only containers wait for the nest's size to be read.
CUNEST_HOT u32 shard_for(const Nest* nest, bool compact, u32 number) {
    if (!compact) return number % kShards;
    return number & ((1u << compact_shard_bits(load_cached(&nest->held))) - 1);
}

// The logarithm of the number of shards that are likely to be in use along with a cursor's.
CUNEST_HOT u32 shard_bits_around(CursorId id, u32 held) {
    const u32 bits = compact_shard_bits(held);
    return id.shard() >> bits ? kShardBits : bits;
}

// Many threads wait while one runs this, so the loops do little but store.
CUNEST_HOT void format_classed(CursorId id, Run run) {
    const Geometry g = geometry(id.size_class());
    const Granule head{make_state(kFirstClass + id.size_class(), 0) | u64(id.shard()) << 32,
                       id.nest()->owner};
    Slab* entry = entry_of(run.first);
    CUNEST_ROLLED
    for (u32 left = run.length; left; --left, ++entry) {
        *reinterpret_cast<Granule*>(entry) = head;
        *reinterpret_cast<Granule*>(entry->inline_bits) = {};
    }
    if (g.capacity <= kInlineBlocks) return;
    Granule* bits = reinterpret_cast<Granule*>(freed_bits(run.first, g));
    CUNEST_ROLLED
    for (u32 left = run.length; left; --left, bits += kSlabBytes / kGranule) {
        CUNEST_ROLLED
        for (u32 i = 0; i < bitmap_bytes(g.capacity) / kGranule; ++i) bits[i] = {};
    }
}

// What a busy cursor keeps in place of a slab when it runs dry. It stays the same until the launch
// ends or the nest grows, and is never 0.
CUNEST_HOT u32 dry_stamp(u32 turn) { return (launch_number() << 10 ^ turn << 1 | 1) % kSlabs; }

// Taking freed blocks is several times slower than taking tickets, and keeps slabs from emptying.
// So in a launch that is growing anyway, or whose blocks are short-lived, a busy cursor would
// rather have a little more memory. Space that earlier launches freed is always used first.
CUNEST_HOT u64 busy_and_dry(Nest* nest) {
    const bool prefer_growth = load(&nest->growing_launch) == launch_number();
    return kDryCursor | (prefer_growth ? Cursor::kPreferGrowth : 0) | dry_stamp(load(&nest->lock));
}

// Whether freed blocks come before spare slabs. Where large blocks come and go, small ones would
// otherwise spread over the slabs that those leave, and the next large one would grow the nest.
// Likewise a class whose blocks mostly die young would take each grant, and keep it with the few
// that live on.
CUNEST_HOT bool reuses_first(Nest* nest) { return !is_wide_launch() && load(&nest->saves_spares); }

// Slabs that such a nest hands to cursors on a guess would soon have to be swept out of them.
CUNEST_HOT bool is_tight(const Nest* nest) {
    return load_cached(&nest->limited) | load_cached(&nest->no_optional_growth);
}

// True if it got slabs.
CUNEST_HOT bool refill(CursorId id) {
    Nest* nest = id.nest();
    fetch_add(&nest->moving, 1u);
    const u32 held = load_cached(&nest->held);
    const Cursor spent{load(id.word())};
    const u32 waiters = spent.next() - spent.limit();
    const Geometry g = geometry(id.size_class());
    const u32 tickets = least(waiters * kTicketsPerWaiter, kMostTickets);
    const u32 wanted = power_of_two_from(least(__umulhi(tickets, g.capacity_inverse), 64));

    const bool crowded = waiters > 1 && is_wide_launch() && !is_tight(nest);
    const u32 runs =
        crowded ? kRunsForEachCrowdedShard << shard_bits_around(id, held) : kRunsInSpares;
    const bool reuses = reuses_first(nest) && first_zones(nest, id.size_class()).word;

    Run run{};
    CUNEST_ROLLED
    for (u32 spread = waiters > 1 ? 1 + wanted / 16 : 0; !run.length && !reuses; ++spread) {
        const Chunk chunk = find_chunk(nest, kSpareSet, spread);
        if (!chunk.slabs) break;
        const u32 share = 1u << (31 - __clz(chunk.peers * 64 >> (31 - __clz(runs)) | 1));
        run = claim_in_chunk(nest, chunk, 1, least(wanted, share), spread);
    }
    if (run.length) {
        format_classed(id, run);
        fence();  // a block may be freed as soon as the cursor shows, so its records come first
        store(id.word(), run.first | u64(run.length * g.capacity) << Cursor::kLimitShift);
        const u32 chunk = run.first / 64;
        if (!load(chunk_word(nest, kSpareSet, chunk))) unmark_chunk(nest, kSpareSet, chunk);
        fence();  // a sweeper that takes the shard's bit must find the run
        fetch_or(&nest->stocked[id.shard() / 64], 1ull << id.shard() % 64);
    } else {
        store(id.word(), waiters < kBusyWaiters || reuses ? kDryCursor : busy_and_dry(nest));
    }
    fetch_add(&nest->moving, ~0u);
    return run.length;
}

// Lets a dry cursor be refilled. Of the threads that try, the one that clears kDry resets it.
CUNEST_HOT void reopen(CursorId id) {
    const Cursor dry{fetch_and(id.word(), ~Cursor::kDry)};
    if (!is_dry(dry)) return;
    store(id.word(), 0ull);
    // Spare slabs without growth have emptied since the cursor ran dry.
    if (dry.first() == dry_stamp(load(&id.nest()->lock)))
        store(&id.nest()->growing_launch, launch_number());
}

// Closes a cursor, and turns the tickets that it has left into freed blocks and spare slabs.
CUNEST_HOT void drain(CursorId id) {
    Cursor cursor{load(id.word())};
    for (;;) {
        if (!has_tickets(cursor)) return;
        const u64 found = compare_swap(id.word(), cursor.word, kDryCursor);
        if (found == cursor.word) break;
        cursor.word = found;
    }
    const Geometry g = geometry(id.size_class());
    u32 slab = cursor.first() + __umulhi(cursor.next(), g.capacity_inverse);
    const u32 end = cursor.first() + __umulhi(cursor.limit(), g.capacity_inverse);
    if (const u32 used = cursor.next() - (slab - cursor.first()) * g.capacity) {
        CUNEST_ROLLED
        for (u32 index = used; index < g.capacity; index = (index | 63) + 1) {
            const u32 count = least(g.capacity - index, 64 - index % 64);
            fetch_or(freed_bits(slab, g) + index / 64, bit_range(index % 64, count));
        }
        fence();  // bits before counts
        const u32 before = count_of(fetch_add(&entry_of(slab)->state, g.capacity - used));
        refile(slab++, id.size_class(), before, before + g.capacity - used);
    }
    retire_slabs(id.nest(), slab, end - slab);
}

// Drains the shards that were refilled since their last sweep. Threads share the work. True if
// there was any.
CUNEST_HOT bool sweep(Nest* nest) {
    CursorId id = CursorId::of(nest, 0, 0);
    u32 turns = 0;
    for (; turns < kShards; ++turns) {
        u64* word = id.nest()->stocked;
        u64 shards = load(word);
        if (!shards) shards = load(++word);
        if (!shards) break;
        const u32 bit = any_bit(shards);
        id = CursorId::of(id.nest(), u32(word - id.nest()->stocked) * 64 + bit, 0);
        fetch_add(&id.nest()->moving, 1u);
        if (clear_bit(word, bit)) {
            CUNEST_ROLLED
            for (;; id.at += sizeof(u64)) {
                drain(id);
                if (id.size_class() == kClasses - 1) break;
            }
            fence();  // what was drained must show before the move counts as over
        }
        fetch_add(&id.nest()->moving, ~0u);
    }
    return turns;
}
static_assert(kShards == 128, "sweep reads two words of shards");

// For a thread that found no memory and that the host has refused. It gives up once these results
// add up to kPatience: after three looks at a quiet heap, or many at one where memory is on its
// way.
CUNEST_HOT u32 scavenge(Nest* nest) {
    return sweep(nest) || load(&nest->moving) ? 1 : kPatience / 3 + 1;
}

}  // namespace cunest::heap
