// One nest's part of the heap: its slabs, and its state on the device.
#pragma once

#include <set>

#include "arena.hpp"

namespace cunest::core {

// Apart from `prepare` and `reserved_bytes`, its methods are for times when no kernel uses the
// nest. Those that need memory throw `DeviceFull` if other nests could make room.
class NestHeap {
public:
    NestHeap(Arena& arena, std::optional<u64> limit);
    NestHeap(const NestHeap&) = delete;
    // Gives all slabs back to the pool.
    void close() { arena.pool.close(slab); }

    u64 reserved_bytes() const { return heap::slab_offset(arena.pool.held(owner)); }
    Pool::Pairs runs() const { return arena.pool.runs(slab); }
    // Slabs that the limit leaves.
    u32 room() const { return most_ - arena.pool.held(owner); }

    // The first slab of a new run. The caller writes an entry for each, or gives it back.
    u32 take(u64 slabs);
    void give_back(u32 first, u32 slabs) { arena.pool.give_back(slab, first, slabs); }

    // Queues what the next kernel has to know of the host's changes, if there were any.
    void prepare(Stream stream);
    void prepare_now();

    // Makes `bytes` spare, and keeps as much from `reclaim`.
    void reserve(u64 bytes);
    // Gives spare slabs back to the pool. The lowest `keep` stay: by default, those reserved.
    void reclaim(std::optional<u64> keep = std::nullopt);
    void free(const std::vector<u64>& blocks);
    // Also mends what a kernel that faulted has left half done.
    void drain_cursors();

    u64 failed_allocations();
    bool has_failure() const { return arena.pool.box(slab).failed; }
    // What the mailbox says of the failed allocation.
    std::string failure() const;
    // The same as an error, which is reported once.
    Error take_failure();

    Arena& arena;
    const std::optional<u64> limit;

private:
    const u32 most_;

public:
    const u64 owner;
    const u32 slab = heap::nest_slab_of(owner);
    std::optional<u32> open_span;         // where the host last packed blocks
    std::set<std::pair<u64, u64>> holes;  // the room and address of each: see copy/holes.hpp

private:
    struct Zone {
        u32 first;
        u64 address;  // of its page
        heap::Page page;
    };

    u64 open();
    u32 take_as_is(u64 slabs);
    std::vector<Zone> read_zones();
    // What kept the nest from growing by `slabs`.
    std::string bound(u64 slabs) const;

    bool started_ = false, prepared_ = false;
    std::vector<u32> uncleared_pages_;
    std::vector<char> directory_;  // kept, since its copy may still be queued
    u64 floor_ = 0, reclaim_above_ = 4 * heap::kSlabBytes;
};

}  // namespace cunest::core
