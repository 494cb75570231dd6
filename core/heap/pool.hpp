// Which nest holds which slab. Every method takes the pool's lock, under which only the device's
// prompt calls are made.
#pragma once

#include <atomic>
#include <mutex>
#include <random>
#include <unordered_map>

#include "units.hpp"

namespace cunest::core {

// A nest is named by the slab of its `Nest`. Methods that change a nest's slabs, growth apart,
// are for nests in which no kernel is running.
class Pool {
public:
    using Pairs = std::vector<std::pair<u32, u32>>;

    Pool(Device& device, u64 base, heap::Mailroom& mailroom);

    // `limit` counts slabs, and is at least 1. Gives the nest's owner word, or 0.
    u64 open(u32 limit);
    void close(u32 nest);

    // The first of `count` adjacent slabs.
    std::optional<u32> take(u32 nest, u32 count);
    void give_back(u32 nest, u32 first, u32 count);

    // Takes back a grant that came too late for the kernel that asked.
    void revoke(u32 nest);
    // Answers each kernel that is asking for slabs. False if none was.
    bool answer_requests();

    // How many slabs it holds: 0 once it is closed, and with `if_used` also while it has no data.
    u32 held(u64 owner, bool if_used = false);
    Pairs runs(u32 nest);   // the first slab and the length of each run of data slabs
    Pairs pages(u32 nest);  // each zone that has a page, and the page's slab
    // The pages that `take` has added since the last call. Nobody has cleared them.
    std::vector<u32> new_pages(u32 nest);
    // The owner word of the nest that holds a data slab, or 0.
    u64 holder(u32 slab);

    // Whether the table has memory for a data slab's entry.
    bool has_entry(u32 slab);

    u64 held_bytes();
    u64 committed_bytes();
    // Whether nests hold more than an eighth of the memory that the pool can get.
    bool under_pressure() const { return under_pressure_; }
    // Commits a quarter of the free memory, up to 8 GiB, so that growth within it maps nothing.
    void commit_ahead();
    void trim();
    // Unmaps what nests hold too, for a device that is about to be reset.
    void unmap_all();

    // Lets kernels ask again for what they were refused.
    void forget_refusals() { __atomic_fetch_add(&mailroom_.generation, 1, __ATOMIC_RELAXED); }
    heap::Mailbox& box(u32 nest) const { return mailroom_.boxes[nest - heap::kFirstControlSlab]; }

private:
    struct NestSlabs {
        u64 owner;
        u32 limit;
        u32 held = 1;
        u32 frontier = 0;  // where its latest run ends
        Extents data;
        std::map<u32, u32> pages;
        std::vector<u32> new_pages;
    };

    using Grant = heap::Grant;

    void answer(u32 nest);
    Grant grant(NestSlabs& slabs, u32 count, u64 headroom, bool insist);
    Grant grow(NestSlabs& slabs, u32 wanted, heap::Progress progress);
    bool back(Units& units, u32 first, u32 count, u64 headroom, bool insist);
    std::optional<u32> take_control(u32 count);
    void release(NestSlabs& slabs, u32 first, u32 count);
    void revoke_locked(u32 nest);
    void trim_locked();
    void count(long change);

    std::mutex mutex_;
    Device& device_;
    heap::Mailroom& mailroom_;
    std::mt19937_64 tags_{std::random_device()()};
    Units data_, control_, table_;
    Extents unused_data_, unused_control_;
    std::unordered_map<u32, NestSlabs> nests_;
    std::vector<u32> holders_;  // for each data slab that was ever held
    u64 held_ = 0;
    u64 capacity_;  // committed and available bytes, when last looked at
    std::atomic<u32> bells_in_use_{0};
    std::atomic<bool> under_pressure_{false};
};

}  // namespace cunest::core
