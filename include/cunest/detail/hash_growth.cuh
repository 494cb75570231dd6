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

constexpr u64 kPieceWords = 1024;
// Below this, a map that many threads wait for grows fourfold. Stopping them all again would cost
// more than the memory that this may waste.
constexpr u64 kMostHurriedEntries = 1 << 16;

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

// The work of the thread that drew the ticket after the last.
__device__ __attribute__((noinline)) inline void lead_growth(Table old, Entries entries) {
    MapTable* table = old.header;
    const u64 had = fresh(table->capacity);
    for (u32 round = 0; old.bits && u32(heap::load(&table->settled)) != had; ++round)
        heap::pause(round);
    heap::fence();  // pairs with the one before a ticket is settled

    const u64 tickets = heap::load(&table->tickets), failures = tickets - tickets % kOneFailure;
    const u64 live = heap::load(&table->settled) / kOneLive, wanted = heap::load(&table->wanted);
    BagSegment* newest = fresh(table->newest);
    u64 capacity = had, first = old.bits ? 0 : newest->before + newest->count;
    if (old.bits && (is_crowded(live, had) || wanted > had)) {
        const bool hurries = tickets_left(tickets) < -32 && had < kMostHurriedEntries;
        const u64 least = hurries ? 4 * had : had + had / 4 + 1;
        capacity = step_for(wanted > least ? wanted : least), first = had;
    }
    const u32 bits = bits_for(capacity);
    const bool rebuilds = bits > old.bits || heap::load(&table->erased) != 0;

    heap::Nest* nest = heap::nest_of(table);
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
        heap::store(&table->tickets, failures + kOneFailure + kNoTickets);
        return;
    }

    if (old.bits) newest->count = newest->capacity;
    if (rebuilds) {
        *next = plain_table(nullptr, 0, 0);
        next->retired = table, next->bits = bits, next->wanted = u32(wanted);
    }
    next->newest = added ? added : newest;
    next->capacity = u32(capacity);
    heap::store(&next->settled, live * kOneLive + first);
    heap::fence();  // a ticket's holder reads those three
    heap::store(&next->tickets, failures + kNoTickets + capacity - first);
    if (!rebuilds) return;
    heap::fence();  // helpers read the header, and the last of them publishes it
    heap::store(reinterpret_cast<u64*>(&table->next), reinterpret_cast<u64>(next));
}

// The work of replacing `old`, in pieces: first those that clear, then those that fill the index.
struct Rebuild {
    Table old, next;
    u64 had;

    __device__ static u32 pieces_in(u64 words) {
        return u32((words + kPieceWords - 1) / kPieceWords);
    }
    __device__ u64 words_to_clear() const {
        return (table_bytes(next.bits, 0) - sizeof(MapTable)) / 8;
    }
    __device__ u64 words_to_move() const { return old.bits ? old.mask() + 1 : had; }
    __device__ u32 clearing() const { return pieces_in(words_to_clear()); }
    __device__ u32 pieces() const { return clearing() + pieces_in(words_to_move()); }

    // States are kept, but an erased entry leaves its tombstone behind.
    __device__ void clear(u64 word) const {
        u64 kept = 0;
        CUNEST_ROLLED
        for (u64 i = 8 * word; i < 8 * word + 8 && i < had; ++i) {
            const u8 state = fresh(old.states()[i]);
            kept |= u64(state == kErased ? u8(kStale) : state) << i % 8 * 8;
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

// Does one piece with the lanes that are here too. False if none was left to take.
template <class Hash>
__device__ bool help_rebuild(MapTable** handle, Table old, MapTable* next, Entries entries,
                             Hash hash_of) {
    const Rebuild work{old, {next, fresh(next->bits)}, fresh(old.header->capacity)};
    const u32 clearing = work.clearing(), pieces = work.pieces();
    if (heap::load(&old.header->claimed) >= pieces) return false;
    const heap::Group group = heap::Group::of(old.header);
    const u32 lanes = heap::per_lane(group.lanes);
    u32 piece = 0;
    if (group.rank() == 0) piece = heap::fetch_add(&old.header->claimed, 1u);
    piece = __shfl_sync(lanes, piece, group.leader());
    if (piece >= pieces) return false;

    const bool clears = piece < clearing;
    for (u32 round = 0; !clears && heap::load(&old.header->finished) < clearing; ++round)
        heap::pause(round);
    heap::fence();  // the old states and the cleared slots are read after what announced them
    const u64 first = (clears ? piece : piece - clearing) * kPieceWords;
    const u64 all = clears ? work.words_to_clear() : work.words_to_move();
    CUNEST_ROLLED
    for (u64 at = first + group.rank(); at < all && at < first + kPieceWords; at += group.size()) {
        clears ? work.clear(at) : work.move(at, entries, hash_of);
    }
    heap::fence();  // each lane's part is done before the piece counts as finished
    __syncwarp(lanes);
    if (group.rank() == 0 && heap::fetch_add(&old.header->finished, 1u) + 1 == pieces) {
        heap::fence();  // and so are the other pieces, before the table is published
        // Not an atomic: where the map is a local variable, that would compile to a trap.
        *static_cast<MapTable* volatile*>(handle) = next;
    }
    return true;
}

// For a thread whose `ticket` names no entry. True once it may try again, false without memory.
template <class Hash>
__device__ __attribute__((noinline)) bool await_growth(MapTable** handle, Table table, u64 ticket,
                                                       Entries entries, Hash hash_of) {
    if (tickets_left(ticket) == 0) opaque (&lead_growth)(table, entries);
    for (u32 round = 0; fresh(*handle) == table.header; ++round) {
        const u64 now = heap::load(&table.header->tickets);
        if (now / kOneFailure != ticket / kOneFailure) return false;
        if (tickets_left(now) >= 0) return true;
        MapTable* next = fresh(table.header->next);
        if (next != nullptr && help_rebuild(handle, table, next, entries, hash_of)) {
            round = 0;
        } else {
            heap::pause(round);
        }
    }
    return true;
}

}  // namespace cunest::detail
