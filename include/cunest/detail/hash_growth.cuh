// What a map does when its tickets run out.
//
// A thread inserts only while it holds a ticket, which names an entry. Exactly one thread draws the
// ticket after the last. It waits until the others are settled, which their holders do without
// waiting for anything but the heap, and then has the map to itself:
//
// - If most entries are live, it adds a segment. Otherwise tickets start again at position 0, and
//   their holders pass over the entries that are in use.
// - If the index is too small, has tombstones or is missing, it announces a new table. Threads that
//   wait take pieces of that work from a counter, so none waits for one that has not started.
//
// Finds go on in the old table meanwhile. Without memory nothing changes, and the waiters fail.
#pragma once

#include "hash_table.cuh"

namespace cunest::detail {

// A piece is one thread's: a few round trips to memory, or else its share among a whole GPU's.
constexpr u64 kFewestPieceWords = 4, kMostPieces = 1 << 19;
// Up to this, a map that many threads wait for skips sizes. Stopping them all again would cost more
// than the memory that this may waste.
constexpr u64 kMostHurriedEntries = most_entries(17);
// About as many threads as a GPU runs at a time. A launch's pace shows only beyond that.
constexpr u64 kResidentThreads = 1 << 17;

// The capacity after `had`, if `waiting` threads have found no ticket.
__device__ inline u64 least_capacity(u64 had, u64 waiting) {
    if (waiting <= 32 || had >= kMostHurriedEntries / 2) return least_after(had);
    const u64 times = (waiting >= 8 * had ? 8 : 4) * had;
    const u64 least = times > waiting / 32 ? times : waiting / 32;
    return least < kMostHurriedEntries ? least : kMostHurriedEntries;
}

// A map with about as many entries as threads have started will probably get one from each to come.
// Gives that size, or 0 for any other map.
__device__ inline u64 expected_entries(u64 had) {
    const u64 before = u64(heap::block_rank()) * heap::block_threads();
    if (had < kResidentThreads || had > 2 * before) return 0;
    if (before > had + had / 4 + kResidentThreads) return 0;
    // A little more, for the tickets that threads lose in races.
    return ((before > had ? before : had) + heap::grid_threads() - before) / 64 * 65;
}

struct Sizes {
    u64 capacity;
    u32 bits;
};

// Heads for the expected size, and skips some of the `usual` ones on the way.
__device__ inline Sizes leap(Sizes usual, Sizes old, heap::Nest* nest, u32 entry_bytes) {
    const u64 had = old.capacity, expected = expected_entries(had);
    if (expected <= usual.capacity || expected > most_entries(kMostBits)) return usual;
    const auto at_most = [&](u64 most, u32 bits) {
        return Sizes{expected < most ? expected : most, bits};
    };
    const auto bytes_for = [&](Sizes next) {
        return (next.capacity - had) * entry_bytes +
               (next.bits > old.bits ? table_bytes(next.bits, 0) : 0);
    };
    Sizes next = at_most(most_entries(old.bits), old.bits);
    if (usual.bits > old.bits) {
        // Steps are counted back from the last, since that one costs most.
        const u32 to_go = bits_for(expected) - usual.bits;
        const u32 far = usual.bits + to_go % 4, near = usual.bits + to_go % 2;
        // The whole map grows up to sixteenfold, into at most half of a spare piece of the nest.
        next = at_most(most_entries(far), far);
        if (heap::make_room(nest, 2 * bytes_for(next), false)) return next;
        // Or the index grows up to fourfold. The entries then lag, in case new keys stop.
        next = at_most(near > usual.bits ? had + had / 2 : most_entries(near), near);
    }
    return heap::make_room(nest, bytes_for(next), true) ? next : usual;
}

// One cache line serves about a request a nanosecond. Threads that poll it faster than that hold up
// the very ones that they wait for.
__device__ inline void pause_among(u64 waiting) { __nanosleep(100 + u32(waiting / 12)); }

// For a map whose handle is null. False if there is no memory.
__device__ __attribute__((noinline)) inline bool start_map(MapTable** handle, Entries entries) {
    u64* word = reinterpret_cast<u64*>(handle);
    if (atomicCAS(word, 0ull, kStarting) != 0) {
        u64 address;
        for (u32 round = 0; (address = u64(fresh(*handle))) == kStarting; ++round)
            heap::pause(round);
        return address != 0;
    }
    constexpr u64 kCapacity = most_entries(kFewestBits), kBytes = table_bytes(kFewestBits, 0);
    heap::Nest* nest = heap::nest_for(handle);
    BagSegment* segment = entries.new_segment(nest, nullptr, 0, kCapacity);
    auto* table = segment ? static_cast<MapTable*>(allocate_block(nest, kBytes, 8)) : nullptr;
    if (table != nullptr) {
        *table = plain_table(segment, kCapacity, 0);
        table->bits = kFewestBits;
        table->tickets += kCapacity;
        for (u64 i = 0; i < (kBytes - sizeof *table) / 8; ++i)
            reinterpret_cast<u64*>(table + 1)[i] = 0;
        heap::fence();  // the table is whole before its address is out
    } else if (segment != nullptr) {
        release_block(segment);
    }
    atomicExch(word, reinterpret_cast<u64>(table));
    return table != nullptr;
}

// The work of the thread that drew the ticket after the last. `all_new`: its whole warp drew.
__device__ __attribute__((noinline)) inline void lead_growth(Table old, Entries entries,
                                                             bool all_new) {
    MapTable* table = old.header;
    const u64 had = fresh(table->capacity);
    for (u32 round = 0; old.bits && u32(heap::load(old.settled())) != had; ++round)
        heap::pause(round);
    heap::fence();  // pairs with the one before a ticket is settled

    const u64 tickets = heap::load(old.tickets()), failures = tickets - tickets % kOneFailure;
    const u64 live = heap::load(old.settled()) / kOneLive, wanted = heap::load(&table->wanted);
    BagSegment* newest = fresh(table->newest);
    heap::Nest* nest = heap::nest_of(table);
    Sizes sizes{had, bits_for(had)};
    u64 first = old.bits ? 0 : newest->before + newest->count;
    if (old.bits && (is_crowded(live, had) || wanted > had)) {
        const u64 least = least_capacity(had, -tickets_left(tickets));
        const u64 usual = step_for(wanted > least ? wanted : least);
        sizes = {usual, bits_for(usual)}, first = had;
        if (all_new && wanted <= had) sizes = leap(sizes, {had, old.bits}, nest, entries.bytes);
    }
    const auto [capacity, bits] = sizes;
    const bool rebuilds = bits > old.bits || heap::load(&table->erased) != 0;

    BagSegment* added = nullptr;
    MapTable* next = nullptr;
    if (bits > kMostBits) {
        heap::record_failure(nest, table_bytes(bits, 0));
    } else if (capacity == had ||
               (added = entries.new_segment(nest, newest, had, capacity - had))) {
        next = rebuilds ? static_cast<MapTable*>(allocate_block(nest, table_bytes(bits, 0), 8))
                        : table;
    }
    if (next == nullptr) {
        if (added != nullptr) release_block(added);
        heap::store(&table->wanted, 0u);
        heap::fence();  // before the next leader starts
        heap::store(old.tickets(), failures + kOneFailure + kNoTickets);
        return;
    }

    if (old.bits) newest->count = newest->capacity;
    if (rebuilds) {
        *next = plain_table(nullptr, 0, 0);
        next->retired = table, next->bits = bits, next->wanted = u32(wanted);
    }
    next->newest = added ? added : newest;
    next->capacity = u32(capacity);
    const Table grown{next, rebuilds ? bits : old.bits};
    heap::store(grown.settled(), live * kOneLive + first);
    heap::fence();  // a ticket's holder reads those three
    heap::store(grown.tickets(), failures + kNoTickets + capacity - first);
    if (!rebuilds) return;
    heap::fence();  // helpers read the header, and the last of them publishes it
    heap::store(reinterpret_cast<u64*>(&table->next), reinterpret_cast<u64>(next));
}

constexpr u64 kNoMemory = 0, kNewTickets = 1;

// Leads the growth if `ticket` is the one after the last. Gives one of the above, or the address of
// the table that will replace this one.
__device__ inline u64 await_leader(Table table, u64 ticket, Entries entries, bool all_new) {
    if (tickets_left(ticket) == 0) opaque (&lead_growth)(table, entries, all_new);
    for (;;) {
        const u64 now = heap::load(table.tickets());
        const MapTable* next = load_pointer(table.header->next);
        if (now / kOneFailure != ticket / kOneFailure) return kNoMemory;
        if (tickets_left(now) >= 0) return kNewTickets;
        if (next != nullptr) return reinterpret_cast<u64>(next);
        pause_among(-tickets_left(now));
    }
}

// A number of words, cut into pieces.
struct Pieces {
    u64 words;

    // log2 of a piece's words
    __device__ u32 shift() const {
        return 64 - __clzll(words / kMostPieces | (kFewestPieceWords - 1));
    }
    __device__ u32 count() const { return u32(((words - 1) >> shift()) + 1); }
};

// The work of replacing `old`: first the pieces that clear, then those that fill the index.
struct Rebuild {
    Table old, next;
    u64 had;

    __device__ Pieces clearing() const {
        return {(slots_end(next.bits, 0) - sizeof(MapTable)) / 8};
    }
    __device__ Pieces moving() const { return {old.bits ? old.mask() + 1 : had}; }

    // States are kept, but an erased entry leaves its tombstone behind.
    __device__ void clear(u64 word) const {
        static_assert(kErased == 2 && kStale == 3 && kLive == 1);
        u64 kept = 0;
        if (8 * word < had) {
            kept = heap::load(reinterpret_cast<u64*>(old.states()) + word);
            if (had - 8 * word < 8) kept &= (1ull << 8 * (had % 8)) - 1;
            kept |= kept >> 1 & 0x0101010101010101ull;
        }
        reinterpret_cast<u64*>(next.states())[word] = kept;
    }

    template <class Hash>
    __device__ void move(u64 at, Entries entries, Hash hash_of) const {
        if (old.bits == 0) {
            if (old.states()[at] != kLive) return;
            const char* entry = old.entry_at(entries, at);
            return next.place(slot_for(hash_of(entry), entry));
        }
        // A ticket may be settled before its slot is seen to be published.
        u64 slot;
        while (((slot = heap::load(old.slots() + at)) & kAddressMask) == kPending) heap::pause();
        if (has_entry(slot)) next.place(slot);
    }
};

// The lanes of `group` take a piece each until none is left.
template <class Hash>
__device__ void help_rebuild(MapTable** handle, Rebuild work, heap::Group group, Entries entries,
                             Hash hash_of) {
    MapTable* old = work.old.header;
    for (u32 piece = 0, taken = 0;;) {
        // Worked out in each round, to spare registers.
        work.old.bits = heap::afresh(work.old.bits), work.next.bits = heap::afresh(work.next.bits);
        const u32 clearing = work.clearing().count(), pieces = clearing + work.moving().count();
        if (group.rank() == 0) {
            if (piece == taken)
                taken = (piece = heap::fetch_add(&old->claimed, group.size())) + group.size();
            while (piece >= clearing && piece < pieces && heap::load(&old->finished) < clearing)
                pause_among((pieces - clearing) / 4);
        }
        __syncwarp(group.lanes);
        piece = __shfl_sync(group.lanes, piece, group.leader());
        taken = __shfl_sync(group.lanes, taken, group.leader());
        if (piece >= pieces) return;
        heap::fence();  // the old states and the cleared slots are read after what announced them

        // Those that were taken may be of both kinds. Each lane has a part of each.
        const bool clears = piece < clearing;
        const Pieces all = clears ? work.clearing() : work.moving();
        const u32 count = heap::least(taken, clears ? clearing : pieces) - piece;
        const u64 first = u64(clears ? piece : piece - clearing) << all.shift();
        const u64 whole = first + (u64(count) << all.shift()),
                  end = whole < all.words ? whole : all.words;
        piece += count;
        CUNEST_ROLLED
        for (u64 at = first + group.rank(); at < end; at += group.size()) {
            clears ? work.clear(at) : work.move(at, entries, hash_of);
        }
        heap::fence();  // each lane's part is done before the piece counts as finished
        __syncwarp(group.lanes);
        if (group.rank() == 0 && heap::fetch_add(&old->finished, count) + count == pieces) {
            heap::fence();  // and so are the other pieces, before the table is published
            // Not an atomic: where the map is a local variable, that would compile to a trap.
            *static_cast<MapTable* volatile*>(handle) = work.next.header;
        }
    }
}

// For lanes that drew together, and whose tickets name no entry. The first of them waits for all.
// True once they may try again, false without memory.
template <class Hash>
__device__ __attribute__((noinline)) bool await_growth(MapTable** handle, Table table, u64 ticket,
                                                       heap::Group group, Entries entries,
                                                       Hash hash_of, bool all_new) {
    group.lanes = heap::per_lane(group.lanes);
    u64 news = kNoMemory;
    if (group.rank() == 0) news = await_leader(table, ticket, entries, all_new);
    __syncwarp(group.lanes);
    news = __shfl_sync(group.lanes, news, group.leader());
    if (news <= kNewTickets) return news == kNewTickets;
    auto* next = in_global_memory(reinterpret_cast<MapTable*>(news));
    const Rebuild work{table, {next, heap::load(&next->bits)}, heap::load(&table.header->capacity)};
    help_rebuild(handle, work, group, entries, hash_of);
    const u64 waiting = -tickets_left(heap::load(table.tickets()));
    while (group.rank() == 0 && fresh(*handle) == table.header) pause_among(waiting / 2);
    __syncwarp(group.lanes);
    return true;
}

}  // namespace cunest::detail
