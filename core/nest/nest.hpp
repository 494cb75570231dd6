// A nest over time: the order of its work, its pending errors and its release.
//
// Whoever queues work for a nest or touches its memory holds `lock`. Each piece of work follows the
// one before it, so one event stands for all of them. Closing and dropping an export may happen in
// any thread and under any lock, so they never wait: they leave a mark, and whoever next finds the
// nest idle releases it.
#pragma once

#include "context.hpp"
#include "core/heap/nest_heap.hpp"
#include "lock.hpp"

namespace cunest::core {

// Anything of the host's that must outlive some work. It may be dropped on the growth thread, so
// its destructor must not wait.
using Keep = std::shared_ptr<const void>;

using Hold = std::unique_lock<LongLock>;

// What `hold_idle` does in this thread: wait; refuse, while a graph is being recorded; or wait only
// for the work that cunest has queued, to look up an address that no replay can move.
enum class Waiting { kAllowed, kRefused, kLookup };
Waiting& waiting();

class Nest : public std::enable_shared_from_this<Nest> {
public:
    // Use `Context::open_nest`. The context keeps the nest until it is closed and released.
    Nest(Context& context, std::optional<u64> limit, bool rootless)
        : context(context),
          device(context.device),
          heap(context.arena, limit),
          rootless(rootless) {}

    void close() noexcept;
    bool closed() const { return closed_ || context.inherited; }
    void check_open() const;
    void check_not_changing() const;
    u64 bytes_in_use() const;

    // Waits for the nest's work, raises what that left pending, and keeps the nest idle. Work on it
    // meanwhile goes in the device's own stream, and is waited for.
    Hold hold_idle();
    // Whether that would neither wait for the device nor raise.
    bool is_settled();
    void wait();

    // Holds the nest for work in `stream`, which is made to follow the nest's earlier work.
    // `end_work` must follow, also if queueing fails.
    Hold begin_work(Stream stream);
    void end_work(Stream stream);

    // These need the nest to be held.
    // Its next wait raises the exceptions of Python kernels that `owner` has owned.
    void share_errors_of(const Nest& owner);
    u32 take(u64 slabs) {
        return context.making_room([&] { return heap.take(slabs); });
    }
    void reserve(u64 bytes) {
        context.making_room([&] { heap.reserve(bytes); });
    }
    // The nest may point into this memory, and keeps `lender` until it is released.
    void borrow(Extent memory, Keep lender);
    const std::vector<Extent>& borrowed() const { return borrowed_; }
    // For an export: the release waits until the result is dropped, and then for every stream.
    Keep pin();

    // The steps of a launch, which holds the nest. A nest that is not `ordered` is a module's heap
    // that the kernel may touch: the host waits for that kernel, and other launches do not.
    void before_launch(Stream stream, bool ordered);
    void after_launch(const EventPtr& event, const Nest& owner, bool ordered);
    // For a launch that another library captures. Its replays are never seen, so from now on the
    // nest is always ready for a kernel, and is idle only once the whole device is.
    void before_capture();
    bool is_captured() const { return captured_; }
    // Until `event`; with null, until the nest is next idle.
    void keep(Keep object, EventPtr event);
    void after_fault(std::shared_ptr<PendingFault> fault);

    // Drops what finished work needed. If no thread holds the nest and it is idle, gives true, and
    // releases it if it is closed. It makes only prompt calls, unless `may_wait`.
    bool clean_up(bool may_wait) noexcept;
    // Gives unused slabs to the pool, unless any thread is using the nest.
    bool reclaim_if_idle();
    // The same, but ever more rarely while it gains little.
    void reclaim_if_worthwhile();

    Context& context;
    Device& device;
    NestHeap heap;
    const bool rootless;
    LongLock lock;
    // A writer is at work. Its host may run a user's code meanwhile, which must not start another.
    bool changing = false;
    u64 launches = 0;  // so that a host can tell whether what it has read may have changed
    std::atomic<bool> watched{false}, launched_on{false};  // it is in those lists of the context

private:
    struct Kept {
        EventPtr until;
        Keep object;
    };

    bool is_idle();                          // under `mutex_`
    std::shared_ptr<PendingFault> raised();  // so is this
    bool is_ending() const { return closed_ && !pins_ && !released_; }
    void release_soon() noexcept;
    bool reclaim();

    std::atomic<bool> closed_{false}, released_{false}, may_have_spares_{false}, captured_{false};
    std::atomic<u32> pins_{0};
    std::atomic<int> reclaim_every_{1}, reclaim_in_{1};
    std::vector<Extent> borrowed_;

    // It guards the rest, and is held only briefly. Those who change them also hold `lock`, but for
    // `clean_up`.
    std::mutex mutex_;
    EventPtr last_;
    std::vector<std::pair<u64, EventPtr>> unordered_;  // the last such launch of each owner
    EventPtr after_exports_;  // made ahead of its use, since making an event is not prompt
    std::shared_ptr<PendingFault> fault_;
    std::vector<u64> owners_;  // of its launches since it was last waited for
    std::deque<Kept> kept_;
    std::vector<Keep> kept_until_idle_, lenders_;
};

}  // namespace cunest::core
