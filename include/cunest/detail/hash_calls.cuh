// Find, insert and erase for any number of threads at once. hash_growth.cuh explains tickets.
//
// `Lookup` has one key and knows the type of the entries:
//     entries()         their size and alignment
//     hash_of()         a function that gives the hash of any entry's key
//     hash              that of its own key
//     matches(entry)    whether the entry has its key
//     drop_key(entry)   destroys the key of an erased entry
#pragma once

#include "hash_growth.cuh"

namespace cunest::detail {

// A map this short is searched entry by entry until something changes it.
constexpr u32 kMostUnindexed = 8;

struct Probe {
    char* entry;   // null if the key is not there
    u64 at;        // the entry's slot, or the empty one that ends the search
    u64 slot;      // its value
    bool pending;  // another thread may be inserting this key
};

// The next slot after `at` that is empty or has this tag. A long probe holds up its whole warp, so
// several slots share a round trip. They need no order: other keys keep theirs for good.
__device__ inline u64 pass_others(Table table, u64 at, u64 tag, bool& is_empty) {
    constexpr u32 kAtOnce = 4;
    for (++at;; at += kAtOnce) {
        u64 slots[kAtOnce];
        for (u32 i = 0; i < kAtOnce; ++i)
            slots[i] = heap::load(table.slots() + ((at + i) & table.mask()));
        u32 first = kAtOnce;
        for (u32 i = kAtOnce; i-- > 0;) {
            if (slots[i] == 0 || tag_of(slots[i]) == tag) first = i, is_empty = slots[i] == 0;
        }
        if (first < kAtOnce) return (at + first) & table.mask();
    }
}

template <class Lookup>
__device__ Probe probe(Table table, u64 at, const Lookup& key) {
    bool pending = false;
    for (bool is_empty = false; !is_empty;
         at = pass_others(table, at, tag_of(key.hash), is_empty)) {
        // Acquire, so that the entry and all that it owns are read as their maker left them.
        const u64 slot = heap::load_acquire(table.slots() + at);
        if (slot == 0) break;
        if (tag_of(slot) != tag_of(key.hash)) continue;
        pending |= (slot & kAddressMask) == kPending;
        if (has_entry(slot) && key.matches(entry_in(slot)))
            return {entry_in(slot), at, slot, false};
    }
    return {nullptr, at, 0, pending};
}

template <class Lookup>
__device__ char* search_entries(Table table, const Lookup& key) {
    heap::fence();  // as the acquire in `probe`
    CUNEST_ROLLED
    for (u64 position = 0; position < table.header->capacity; ++position) {
        if (table.states()[position] != kLive) continue;
        char* entry = table.entry_at(key.entries(), position);
        if (key.matches(entry)) return entry;
    }
    return nullptr;
}

// The lanes of `group` share an atomic operation. The first of them gets the first ticket.
__device__ inline u64 draw_ticket(Table table, heap::Group group) {
    u64 first = 0;
    if (group.rank() == 0) first = heap::fetch_add(table.tickets(), -u64(group.size()));
    return __shfl_sync(heap::per_lane(group.lanes), first, group.leader()) - group.rank();
}

// Adds `amount` for each lane, and `extra` for each that is `counted`.
__device__ inline void add_together(u64* word, heap::Group group, u64 amount, bool counted,
                                    u64 extra) {
    const u32 flagged = __popc(__ballot_sync(heap::per_lane(group.lanes), counted) & group.lanes);
    if (group.rank() == 0) heap::fetch_add(word, amount * group.size() + extra * flagged);
}

// False if there is no memory for an index.
template <class Lookup>
__device__ bool await_index(MapTable** handle, Table table, const Lookup& key) {
    const heap::Group group = heap::Group::of(table.header);
    const u64 ticket = draw_ticket(table, group);
    return await_growth(handle, table, ticket, group, key.entries(), key.hash_of(), false);
}

template <class Lookup>
__device__ char* find_entry(MapTable** handle, const Lookup& key) {
    for (;;) {
        const Table table = Table::of(handle);
        if (table.bits) return probe(table, table.home(key.hash), key).entry;
        if (table.header == nullptr) return nullptr;
        const bool is_short = fresh(table.header->capacity) <= kMostUnindexed;
        if (is_short || !await_index(handle, table, key)) return search_entries(table, key);
    }
}

struct Inserted {
    char* entry;  // null if there was no memory
    bool is_new;
};

// For `holders`, which drew together, and have tickets with `left` entries from theirs on. False if
// the caller must look again: the entry is in use, or another thread may be inserting the key. They
// wait for no thread but each other, since the leader of a growth may be waiting for their tickets.
template <class Lookup, class Make>
__device__ bool use_ticket(Table table, heap::Group holders, u64 left, u64 at, const Lookup& key,
                           Make& make, Inserted& result) {
    // The capacity was stored before these tickets were, and cannot change under one.
    const u64 position = heap::load(&table.header->capacity) - left;
    char* entry = table.entry_at(key.entries(), position);
    u8* state = table.states() + position;
    const u8 old = fresh(*state);
    if (old != kUnused && old != kStale) entry = nullptr;
    bool has_slot = false;
    while (entry != nullptr) {
        // Threads with one key meet at the first empty slot, since no slot becomes empty again.
        has_slot = heap::compare_swap(table.slots() + at, 0ull, tag_of(key.hash) | kPending) == 0;
        if (has_slot) break;
        const Probe found = probe(table, at, key);
        result.entry = found.entry, at = found.at;
        if (found.entry != nullptr || found.pending) break;
    }
    __syncwarp(holders.lanes);
    if (has_slot) {
        if (old == kStale)
            heap::fence(), key.drop_key(entry);  // the fence as the acquire in `probe`
        result.is_new = make(entry);
        result.entry = result.is_new ? entry : nullptr;
        *state = result.is_new ? kLive : kErased;
        if (!result.is_new) heap::fetch_or(&table.header->erased, kErasedOtherwise);
    } else if (entry != nullptr && old == kUnused) {
        key.entries().zero(entry);
    }
    __syncwarp(holders.lanes);
    heap::fence();  // the entry is whole before its slot leads to it, and before a leader goes on
    if (has_slot)
        heap::store(table.slots() + at, result.is_new ? slot_for(key.hash, entry) : kTombstone);
    add_together(table.settled(), holders, 1, result.is_new, kOneLive);
    return has_slot || result.entry != nullptr;
}

// For `lanes` whose maps have no table. False if there is no memory.
__device__ inline bool start_together(u32 lanes, MapTable** handle, Entries entries) {
    // The lanes' local variables differ, though they have one address.
    const u64 identity = unless_local(handle) != nullptr ? u64(handle) : heap::lane();
    const heap::Group group(heap::per_lane(__match_any_sync(lanes, identity)));
    u32 started = 0;
    if (group.rank() == 0) started = opaque(&start_map)(handle, entries);
    __syncwarp(group.lanes);
    return __shfl_sync(group.lanes, started, group.leader());
}

// `make(entry)` constructs the key and the value. If that fails, it leaves zero bytes.
//
// The lanes of a warp meet after each step. Probes differ in length, so they would otherwise come
// to the table's header one by one, and that one cache line would set the pace of the whole GPU.
template <class Lookup, class Make>
__device__ Inserted insert_entry(MapTable** handle, const Lookup& key, Make make) {
    for (u32 lanes = __activemask(), round = 0;;) {
        lanes = heap::per_lane(lanes);
        const Table table = Table::of(handle);
        Probe found{};
        if (table.bits) {
            found = probe(table, table.home(key.hash), key);
        } else if (table.header != nullptr && fresh(table.header->capacity) <= kMostUnindexed) {
            found.entry = search_entries(table, key);
        }
        Inserted result{found.entry, false};
        bool is_done = found.entry != nullptr;
        if (__all_sync(lanes, is_done)) return result;

        const bool draws = table.header != nullptr && !is_done && !found.pending;
        const u32 starting = __ballot_sync(lanes, table.header == nullptr);
        const u32 drawing = __ballot_sync(lanes, draws);
        if (table.header == nullptr) {
            is_done = !start_together(heap::per_lane(starting), handle, key.entries());
        } else if (draws) {
            const heap::Group group(
                heap::per_lane(__match_any_sync(heap::per_lane(drawing), u64(table.header))));
            const u64 ticket = draw_ticket(table, group);
            const i64 left = tickets_left(ticket);
            const u32 holders = __ballot_sync(group.lanes, left > 0) & group.lanes;
            if (left > 0) {
                is_done = use_ticket(table, heap::Group(heap::per_lane(holders)), left, found.at,
                                     key, make, result);
            } else if (!await_growth(handle, table, ticket, heap::Group(group.lanes & ~holders),
                                     key.entries(), key.hash_of(), group.size() == 32)) {
                // Read again, which saves the registers that would keep it across the call.
                const Table now = Table::of(handle);
                result.entry =
                    now.bits ? probe(now, now.home(key.hash), key).entry : search_entries(now, key);
                is_done = true;
            }
        } else if (found.pending) {
            heap::pause(round++);
        }
        lanes &= __ballot_sync(lanes, !is_done);
        if (is_done) return result;
    }
}

// No insert runs beside an erase, so no thread is left in a table that inserts have retired. One
// with no index stays: threads that erase may just have replaced it.
__device__ __attribute__((noinline)) inline void release_retired(MapTable* table) {
    MapTable* old = fresh(table->retired);
    while (old != nullptr && fresh(old->bits) != 0) {
        MapTable* older = fresh(old->retired);
        release_block(old);
        old = older;
    }
    table->retired = old;
}

// The entry, for exactly one of the threads that erase its key. That one must zero the value.
template <class Lookup>
__device__ char* erase_entry(MapTable** handle, const Lookup& key) {
    Table table;
    while ((table = Table::of(handle)).bits == 0) {
        if (table.header == nullptr || !await_index(handle, table, key)) return nullptr;
    }
    const Probe found = probe(table, table.home(key.hash), key);
    if (found.entry == nullptr) return nullptr;
    if (heap::compare_swap(table.slots() + found.at, found.slot, kTombstone) != found.slot)
        return nullptr;
    MapTable* header = table.header;
    table.states()[table.position_of(key.entries(), found.entry)] = kErased;
    add_together(table.settled(), heap::Group::of(header), 0, true, -kOneLive);
    if (!(heap::load(&header->erased) & kErasedByCall) &&
        !(heap::fetch_or(&header->erased, kErasedByCall) & kErasedByCall)) {
        opaque (&release_retired)(header);
    }
    return found.entry;
}

}  // namespace cunest::detail
