// Which nest holds which slab. This is native because the growth thread, which takes no GIL, hands
// out slabs too. Every method takes the pool's lock.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "units.hpp"

namespace cunest::heap {

constexpr u64 kReservedBytes = kArenaBytes + u64(kSlabs) * sizeof(Slab);

// A nest is named by the slab of its `Nest`. Methods that change a nest's slabs, `answer` apart,
// are for nests in which no kernel is running.
class Pool {
public:
    using Pairs = std::vector<std::pair<u32, u32>>;

    Pool(std::unique_ptr<Backing> backing, Mailroom* mailroom);

    u64 base() const { return backing_->base; }
    Mailroom& mailroom() const { return *mailroom_; }
    u32 bells_in_use() const { return bells_in_use_; }

    // `limit` counts slabs, and is at least 1. Gives the nest's owner word, or 0.
    u64 open(u64 tag, u32 limit);
    void close(u32 nest);

    // The first of `count` adjacent slabs.
    std::optional<u32> take(u32 nest, u32 count);
    void give_back(u32 nest, u32 first, u32 count);

    // Takes back a grant that came too late for the kernel that asked.
    void revoke(u32 nest);
    // Answers the nest's request, if it has one.
    void answer(u32 nest);

    u32 held(u32 nest);
    Pairs runs(u32 nest);   // the first slab and the length of each run of data slabs
    Pairs pages(u32 nest);  // each zone that has a page, and the page's slab
    // The pages that `take` has added since the last call. Nobody has cleared them.
    std::vector<u32> new_pages(u32 nest);
    // The owner word of the nest that holds a data slab, or 0.
    u64 holder(u32 slab);

    u64 held_bytes();
    u64 committed_bytes();
    // Whether nests hold more than an eighth of the memory that the pool can get.
    bool pressed() const { return pressed_; }
    // Commits a quarter of the free memory, up to 8 GiB, so that growth within it maps nothing.
    void commit_ahead();
    void trim();

    // Lets kernels ask again for what they were refused.
    void renew() { __atomic_fetch_add(&mailroom_->generation, 1, __ATOMIC_RELAXED); }

private:
    struct Holding {
        u64 owner;
        u32 limit;
        u32 held = 1;
        u32 frontier = 0;  // where its latest run ends
        Extents data;
        std::map<u32, u32> pages;
        std::vector<u32> new_pages;
    };

    Mailbox& box(u32 nest) const { return mailroom_->boxes[nest - kFirstControlSlab]; }
    Grant grant(Holding& holding, u32 count, u64 headroom, bool insist);
    Grant grow(Holding& holding, u32 wanted);
    bool back(Units& units, u32 first, u32 count, u64 headroom, bool insist);
    std::optional<u32> take_control(u32 count);
    void release(Holding& holding, u32 first, u32 count);
    void revoke_locked(u32 nest);
    void trim_locked();
    void count(long slabs);

    std::mutex mutex_;
    const std::unique_ptr<Backing> backing_;
    Mailroom* const mailroom_;
    Units data_, control_, table_;
    Extents unused_data_, unused_control_;
    std::unordered_map<u32, Holding> holdings_;
    std::vector<u32> holders_;  // for each data slab that was ever held
    u64 held_ = 0;
    u64 capacity_;  // committed and available bytes, when last looked at
    std::atomic<u32> bells_in_use_{0};
    std::atomic<bool> pressed_{false};
};

}  // namespace cunest::heap
