#include "nest.hpp"

#include <algorithm>

namespace cunest::core {

using Lock = std::lock_guard<std::mutex>;

Waiting& waiting() {
    static thread_local Waiting mode = Waiting::kAllowed;
    return mode;
}

void Nest::close() noexcept {
    if (!context.inherited && !closed_.exchange(true)) release_soon();
}

void Nest::release_soon() noexcept {
    if (is_ending() && !clean_up(false)) context.growth.watch(*this);
}

void Nest::check_open() const {
    if (context.inherited) {
        throw Error(Error::kClosed,
                    "this nest was inherited through fork, and belongs to the parent");
    }
    if (closed_) throw Error(Error::kClosed, "this nest is closed");
}

void Nest::check_not_changing() const {
    if (changing)
        throw Error(Error::kData, "the nest was changed from inside one of its own edits");
}

u64 Nest::bytes_in_use() const {
    if (context.inherited || (closed_ && !pins_)) return 0;
    return heap::slab_offset(context.arena.pool.held(heap.owner, rootless));
}

bool Nest::is_idle() {
    while (!unordered_.empty() && device.done(unordered_.back().second)) unordered_.pop_back();
    return unordered_.empty() && device.done(last_);
}

bool Nest::is_settled() {
    const Lock guard(mutex_);
    // `done` also passes the events of a device that has faulted, but does not mark them.
    const bool passed = is_idle() && (!last_ || last_->done);
    return passed && !captured_ && (!fault_ || fault_->raised) && !heap.has_failure() && !raised();
}

std::shared_ptr<PendingFault> Nest::raised() {
    if (!__atomic_load_n(&context.arena.mailroom.ever_raised, __ATOMIC_RELAXED)) return nullptr;
    for (const u64 owner : owners_) {
        if (auto fault = context.raised_by(owner)) return fault;
    }
    return context.raised_by(heap.owner);
}

// cn.synchronize() still raises the exception of an owner that is forgotten here.
void Nest::share_errors_of(const Nest& owner) {
    constexpr size_t kMostOwners = 64;
    if (&owner == this || std::count(owners_.begin(), owners_.end(), owner.heap.owner)) return;
    const Lock guard(mutex_);
    if (owners_.size() == kMostOwners) owners_.erase(owners_.begin());
    owners_.push_back(owner.heap.owner);
}

void Nest::wait() {
    std::unique_lock guard(mutex_);
    const EventPtr last = last_;
    const auto unordered = unordered_;
    guard.unlock();
    device.wait(last);
    for (const auto& [owner, event] : unordered) device.wait(event);
}

Hold Nest::hold_idle() {
    check_open();
    if (waiting() == Waiting::kRefused) {
        throw Error(Error::kArgument,
                    "this call waits for a nest, which it cannot while a graph is being recorded; "
                    "move it out of the `with`");
    }
    const bool after_replays = captured_ && waiting() != Waiting::kLookup && !lock.is_mine();
    if (const EventPtr end = after_replays ? device.create_event() : nullptr) {
        device.record_everywhere(*end, true);
        device.wait(end);
    }
    wait();  // first without the lock, which other threads' launches need
    Hold hold(lock);
    check_open();
    wait();
    launches += after_replays;
    may_have_spares_ = may_have_spares_ || after_replays;
    if (fault_ && !fault_->raised) {
        if (heap.has_failure()) heap.take_failure();  // the fault says more
        fault_->raise_once();
    }
    std::unique_lock guard(mutex_);
    const auto exception = raised();
    if (!exception) owners_.clear();
    guard.unlock();
    // A thread that finds no memory raises MemoryError, and the nest's own error says more.
    if (exception && (exception->error.fault != "MemoryError" || !heap.has_failure())) {
        exception->raise_once();
    }
    if (heap.has_failure()) {
        if (exception) exception->raised = true;
        const Error failure = heap.take_failure();
        // So that another try finds all the memory that there is, in long runs.
        reclaim();
        context.reclaim_spares();
        if (captured_) heap.prepare_now();
        throw failure;
    }
    return hold;
}

Hold Nest::begin_work(Stream stream) {
    check_open();
    Hold hold(lock);
    check_open();
    device.order(stream, last_);
    return hold;
}

void Nest::end_work(Stream stream) {
    try {
        after_launch(device.record(stream), *this, true);
    } catch (...) {
        // Without an event, only waiting keeps the memory from being reused under that work.
        device.drain(stream);
        throw;
    }
}

void Nest::borrow(Extent memory, Keep lender) {
    const Lock guard(mutex_);
    lenders_.push_back(std::move(lender));
    borrowed_.push_back(memory);
}

Keep Nest::pin() {
    check_open();
    if (!after_exports_) after_exports_ = device.create_event();
    ++pins_;
    return Keep(this, [nest = shared_from_this()](const void*) {
        if (!nest->context.inherited && !--nest->pins_) nest->release_soon();
    });
}

void Nest::before_launch(Stream stream, bool ordered) {
    check_not_changing();
    may_have_spares_ = true;
    ++launches;
    // It needs preparing only after the host has changed it, and then it is idle.
    if (!ordered) return heap.prepare_now();
    if (fault_) fault_->raise_once();
    device.order(stream, last_);
    heap.prepare(stream);
    context.note_launch(*this);
    context.growth.watch(*this);
}

void Nest::before_capture() {
    check_not_changing();
    wait();
    heap.prepare_now();
    if (!after_exports_) after_exports_ = device.create_event();
    if (!captured_.exchange(true)) context.growth.add_unseen_launchers(1);
}

void Nest::after_launch(const EventPtr& event, const Nest& owner, bool ordered) {
    if (ordered) share_errors_of(owner);
    if (!event) return;
    const Lock guard(mutex_);
    if (ordered) return void(last_ = event);
    // Events that have passed are dropped whenever the vector is about to grow.
    const bool prunes = unordered_.size() >= 16 && unordered_.size() == unordered_.capacity();
    const auto replaced = [&](const auto& each) {
        return each.first == owner.heap.owner || (prunes && device.done(each.second));
    };
    unordered_.erase(std::remove_if(unordered_.begin(), unordered_.end(), replaced),
                     unordered_.end());
    unordered_.emplace_back(owner.heap.owner, event);
}

void Nest::keep(Keep object, EventPtr event) {
    const Lock guard(mutex_);
    auto& others = kept_until_idle_;
    if (event) {
        kept_.push_back({std::move(event), std::move(object)});
    } else if (std::find(others.begin(), others.end(), object) == others.end()) {
        others.push_back(std::move(object));
    }
}

void Nest::after_fault(std::shared_ptr<PendingFault> fault) {
    {
        const Lock guard(mutex_);
        fault_ = std::move(fault);
    }
    heap.drain_cursors();
}

bool Nest::clean_up(bool may_wait) noexcept {
    // Declared first, so that they are dropped outside the locks.
    const auto self = shared_from_this();
    std::deque<Kept> finished;
    std::vector<Keep> unneeded, lenders;

    std::unique_lock guard(mutex_);
    if (device.done(last_)) finished.swap(kept_);
    for (; !kept_.empty() && device.done(kept_.front().until); kept_.pop_front()) {
        finished.push_back(std::move(kept_.front()));
    }
    if (lock.is_mine()) return false;
    const Hold hold(lock, std::try_to_lock);
    if (!hold) return false;
    const bool ending = is_ending();
    if (ending && after_exports_) {
        // Another library may have queued work on the memory, in any stream.
        try {
            if (!device.record_everywhere(*after_exports_, false)) {
                if (!may_wait) return false;
                // The growth thread takes `mutex_`, and a kernel may be waiting for that thread.
                guard.unlock();
                device.record_everywhere(*after_exports_, true);
                guard.lock();
            }
            last_ = after_exports_;
        } catch (const KernelError&) {
            if (!guard) guard.lock();  // that work will never run
        } catch (const std::exception&) {
            return false;  // as while a stream is being captured
        }
        after_exports_ = nullptr;
    }
    if (!is_idle()) return false;
    unneeded.swap(kept_until_idle_);
    if (ending) {
        released_ = true;
        if (captured_) context.growth.add_unseen_launchers(-1);
        last_ = nullptr;
        lenders.swap(lenders_);
        context.forget(*this);
        heap.close();
    }
    return true;
}

bool Nest::reclaim() {
    if (closed_ || !may_have_spares_.exchange(false)) return false;
    try {
        heap.reclaim();
    } catch (const Error& error) {
        // With too little left to load the kernels that do it, the slabs stay.
        if (error.kind != Error::kMemory) throw;
    }
    return true;
}

bool Nest::reclaim_if_idle() {
    std::unique_lock guard(mutex_);
    if (captured_ || lock.is_mine() || !is_idle()) return false;
    const Hold hold(lock, std::try_to_lock);
    guard.unlock();
    return hold && reclaim();
}

void Nest::reclaim_if_worthwhile() {
    constexpr int kRarest = 64;
    const u64 before = bytes_in_use();
    if ((reclaim_in_ -= may_have_spares_) > 0 || !reclaim_if_idle()) return;
    reclaim_in_ = reclaim_every_.load();
    reclaim_every_ = bytes_in_use() > before / 4 * 3 ? std::min(2 * reclaim_in_, kRarest) : 1;
}

}  // namespace cunest::core
