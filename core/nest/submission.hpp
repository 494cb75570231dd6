// Queues kernels behind their nests' earlier work, and ahead of their later work.
#pragma once

#include <algorithm>

#include "nest.hpp"

namespace cunest::core {

// Sorts `nests`, drops repeats, and checks that all are open and on that device.
inline void check_nests(Context& context, std::vector<Nest*>& nests) {
    std::sort(nests.begin(), nests.end());
    nests.erase(std::unique(nests.begin(), nests.end()), nests.end());
    for (Nest* nest : nests) {
        nest->check_open();
        if (&nest->context == &context) continue;
        throw Error(Error::kArgument, "its nests are on different devices, " +
                                          std::to_string(context.device.index) + " and " +
                                          std::to_string(nest->device.index));
    }
}

// Holds checked nests. All locks are taken in one order: nests by address, then modules.
class Submission {
public:
    Submission(const std::vector<Nest*>& nests, Nest& owner) : nests_(nests), owner_(owner) {
        if (owner.context.arena.pool.under_pressure()) owner.context.reclaim_before_launch(owner);
        try {
            for (; held_ < nests.size(); ++held_) nests[held_]->lock.lock();
            for (Nest* nest : nests) nest->check_open();
        } catch (...) {
            release();
            throw;
        }
    }
    Submission(const Submission&) = delete;
    ~Submission() { release(); }

    // Gives the event behind what `queue()` has put in `stream`. For `unordered`, see `Nest`.
    template <class Queue>
    EventPtr run(Stream stream, const Nest* unordered, Queue queue) {
        Context& context = owner_.context;
        std::shared_ptr<PendingFault> fault;
        EventPtr event;
        try {
            for (Nest* nest : nests_) nest->before_launch(stream, nest != unordered);
            context.arena.pool.forget_refusals();
            try {
                queue();
            } catch (const KernelError& error) {
                if (!context.device.survives_faults) throw;
                context.note_fault(fault = std::make_shared<PendingFault>(error));
            } catch (const Interrupted&) {
                // The CPU has stopped its threads wherever they were.
                for (Nest* nest : nests_) nest->heap.drain_cursors();
                throw;
            }
            event = context.device.record(stream);
            for (Nest* nest : nests_) nest->after_launch(event, owner_, nest != unordered);
        } catch (...) {
            // Some work may be queued with no event behind it.
            context.device.drain(stream);
            throw;
        }
        for (size_t i = 0; fault && i < nests_.size(); ++i) nests_[i]->after_fault(fault);
        return event;
    }

private:
    void release() {
        while (held_) nests_[--held_]->lock.unlock();
    }

    const std::vector<Nest*>& nests_;
    Nest& owner_;
    size_t held_ = 0;
};

}  // namespace cunest::core
