#include "worker.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "signals.hpp"

namespace cunest::cpu {

void Worker::work(Launch& launch, unsigned index, unsigned workers) {
    launch_ = &launch;
    index_ = index;
    builtins_ = launch.entry->builtins();
    *builtins_.block_size = launch.block;
    *builtins_.grid_size = launch.grid;
    *builtins_.heap_depth = 0;
    threads_ = launch.threads();
    Index* next = indexes_;
    for (unsigned z = 0; z < launch.block.z; ++z) {
        for (unsigned y = 0; y < launch.block.y; ++y) {
            for (unsigned x = 0; x < launch.block.x; ++x) *next++ = {x, y, z};
        }
    }
    // Small blocks are taken several at a time, so that workers do not fight over the counter.
    batch_ = std::clamp<std::uint64_t>(launch.blocks() / (workers * 16), 1, kMaxThreads / threads_);
    block_ = block_end_ = 0;
    started_ = threads_;
    live_ = parked_in_heap_ = 0;
    ending_ = at_grid_barrier_ = false;
    grid_rounds_ = 0;
    watcher = nullptr;
    fibers_used_ = 0;
    idle_.clear();
    idle_.reserve(kMaxThreads);

    SignalStack signal_stack;
    polls_ = index == 0 && launch.interrupted;
    poll_due_ = false;
    if (polls_) nudge_self_after(kPollPeriod);
    running_ = this;
    if (sigsetjmp(escape_, 0) == 0) {
        fiber_ = idle_fiber();
        home_.switch_to(fiber_->context);
        while (paused_) {
            running_ = nullptr;
            nudge_self_after({});
            launch.was_interrupted = launch.interrupted();
            poll_due_ = false;
            polls_ = !launch.was_interrupted;
            if (polls_) nudge_self_after(kPollPeriod);
            running_ = this;
            home_.switch_to(*std::exchange(paused_, nullptr));
        }
    }
    running_ = nullptr;
    paused_ = nullptr;
    if (polls_) nudge_self_after({});
    fiber_ = nullptr;
    if (launch.observer) launch.observer->end_blocks();
}

// A thread may be paused or abandoned only where it holds no lock: in the kernel's own code outside
// the heap's functions, or where it waits for others.
void Worker::nudged(bool in_kernel_code) {
    poll_due_ = polls_;
    if (in_kernel_code && !in_heap()) {
        leave_if_stopped();
        if (ending_) abandon_thread();
    } else if (polls_) {
        nudge_self_after(kRetryPeriod);
    }
}

void Worker::end_if_interrupted() {
    poll_if_due();
    if (!launch_->was_interrupted) return;
    leave_if_stopped();
    if (ending_) abandon_thread();
}

void Worker::poll() {
    Context here;
    (paused_ = &here)->switch_to(home_);
    if (launch_->was_interrupted) claim_fault("", "", 0);  // `run` names the fault
}

void Worker::leave_if_stopped() {
    poll_if_due();
    if (!launch_->stopped) return;
    // After a fault, a thread in the heap may be waiting for the one that had it.
    if (!parked_in_heap_ || !launch_->was_interrupted) leave();
    ending_ = true;
    started_ = threads_;
}

void Worker::abandon_thread() {
    if (!parked_in_heap_) leave();
    resume(next_fiber());
    __builtin_unreachable();
}

void Worker::fiber_main() { running_->run_threads(); }

void Worker::run_threads() {
    Fiber& self = *fiber_;
    const Entry entry = *launch_->entry;
    const char* const params = launch_->params;
    if (sigsetjmp(self.after_thread, 0)) end_thread(self.thread);
    for (;;) {
        if (live_ == 0) {
            if (!begin_block()) self.context.switch_to(home_);
        } else if (started_ == threads_ || !ready_.empty() || gathering_) {
            idle_.push_back(&self);
            resume(next_fiber());
        }
        self.thread = started_++;
        *builtins_.thread = indexes_[self.thread];
        if (watcher) watcher->run(self.thread);
        entry.call(entry.body, params);
        end_thread(self.thread);
    }
}

bool Worker::begin_block() {
    poll_if_due();
    if (block_ == block_end_) {
        block_ = launch_->next_block.fetch_add(batch_, std::memory_order_relaxed);
        block_end_ = block_ + batch_;
    }
    if (block_ >= launch_->blocks() || launch_->stopped.load(std::memory_order_relaxed)) {
        return false;
    }
    const Index grid = launch_->grid;
    const std::uint64_t row = block_ / grid.x;
    *builtins_.block = {unsigned(block_ % grid.x), unsigned(row % grid.y), unsigned(row / grid.y)};
    ++block_;

    started_ = 0;
    live_ = threads_;
    arriving_ = {};
    gathering_ = 0;
    ready_.head = ready_.tail;
    at_barrier_.head = at_barrier_.tail;
    yielded_.head = yielded_.tail;
    for (unsigned first = 0; first < threads_; first += kWarpSize) {
        const unsigned lanes = std::min(threads_ - first, kWarpSize);
        warps_[first / kWarpSize] = {~0u >> (kWarpSize - lanes), 0, 0};
    }
    if (launch_->observer) launch_->observer->begin_block(*this);
    return true;
}

// A thread that has ended counts as present at every later barrier and warp operation.
inline void Worker::end_thread(unsigned thread) {
    if (watcher) watcher->stop();
    const unsigned number = thread / kWarpSize;
    Warp& warp = warps_[number];
    warp.live &= ~(1u << thread % kWarpSize);
    if (--live_ == 0 && launch_->cooperative) launch_->has_ended_block = true;
    for (unsigned rest = warp.waiting; rest; rest &= warp.waiting) {
        const unsigned mask = parked_[number * kWarpSize + __builtin_ctz(rest)]->mask;
        rest &= ~mask;
        complete_warp_op(number, mask);
    }
    if (arriving_.arrived && arriving_.arrived == live_) open_barrier();
}

Fiber* Worker::idle_fiber() {
    if (!idle_.empty()) {
        Fiber* fiber = idle_.back();
        idle_.pop_back();
        return fiber;
    }
    if (fibers_used_ == fibers_.size()) {
        probe_stack();
        auto made = std::make_unique<Fiber>();
        if (!made->stack.base()) fail("out-of-memory", "found no memory for a thread's stack");
        fibers_.push_back(std::move(made));
    }
    Fiber* fiber = fibers_[fibers_used_++].get();
    // Stacks that all start at the same offset in a page would share a few cache sets.
    fiber->context.prepare(fiber->stack.base(), Stack::kBytes - fibers_used_ % 64 * 192,
                           fiber_main);
    return fiber;
}

// Threads that can go on come first, which keeps the number of fibers low. Those that poll come
// last, since they may be waiting for any of the others.
Fiber* Worker::next_fiber() {
    if (!ready_.empty()) return ready_.pop();
    if (gathering_ && (started_ % kWarpSize == 0 || started_ == threads_)) {
        complete_gathers();
        return ready_.pop();
    }
    if (started_ < threads_) return idle_fiber();
    if (yielded_.empty()) {
        fail("deadlock",
             "cannot go on: its threads wait at barriers or warp operations that the others "
             "never reach");
    }
    leave_if_stopped();
    sched_yield();
    while (!yielded_.empty()) ready_.push(yielded_.pop());
    return ready_.pop();
}

void Worker::resume(Fiber* next) {
    Fiber* self = fiber_;
    if (next == self) return;
    fiber_ = next;
    self->context.switch_to(next->context);
}

void Worker::park() {
    const unsigned thread = fiber_->thread;
    const int heap_depth = *builtins_.heap_depth;
    if (watcher) watcher->stop();
    if (heap_depth) ++parked_in_heap_, *builtins_.heap_depth = 0;
    resume(next_fiber());
    *builtins_.thread = indexes_[thread];
    if (watcher) watcher->run(thread);
    if (heap_depth) {
        *builtins_.heap_depth = ending_ ? heap_depth | kEndsAfterHeap : heap_depth;
        --parked_in_heap_;
    } else if (ending_) {
        abandon_thread();
    }
}

void Worker::yield() {
    yielded_.push(fiber_);
    park();
}

void Worker::wait_for_grid() {
    const Word round = ++grid_rounds_, all = round * launch_->blocks();
    if (watcher) watcher->reach_grid(round);
    ++launch_->at_grid_barriers;
    for (bool is_short = false; launch_->at_grid_barriers < all;) {
        if (is_short) fail("deadlock", "waits at a grid's barrier for a block that has ended");
        is_short = launch_->has_ended_block;
        leave_if_stopped();
        usleep(50);
    }
    if (watcher) watcher->pass_grid(round);
}

void Worker::open_barrier() {
    if (std::exchange(at_grid_barrier_, false)) wait_for_grid();
    if (watcher) watcher->barrier();
    // No thread can arrive at a second barrier and open it before all have read this.
    passed_ = arriving_;
    arriving_ = {};
    while (!at_barrier_.empty()) ready_.push(at_barrier_.pop());
}

Tally Worker::barrier(bool vote, unsigned line, bool of_grid) {
    if (watcher) watcher->stop();
    if (launch_->observer) launch_->observer->reach_barrier(line, arriving_.arrived == 0);
    at_grid_barrier_ |= of_grid;
    at_barrier_.push(fiber_);
    arriving_.agreed += vote;
    if (++arriving_.arrived == live_) {
        leave_if_stopped();
        open_barrier();
    }
    park();
    return passed_;
}

bool Worker::overflowed(Address stack_pointer, Address address) const {
    for (const auto& fiber : fibers_) {
        // A stray pointer may hit a guard too, but not from so near.
        if (fiber->stack.holds(stack_pointer))
            return fiber->stack.guards(address) && stack_pointer - address <= kProbeBytes;
    }
    return true;
}

Fault* Worker::claim_fault(const char* kind, const char* text, Address address) {
    if (launch_->stopped.exchange(true)) return nullptr;
    Fault* fault = &launch_->fault;
    fault->describe(kind, text);
    fault->address = address;
    fault->thread = *builtins_.thread;
    fault->block = *builtins_.block;
    fault->trace = Trace::here();
    return fault;
}

void Worker::leave() { siglongjmp(escape_, 1); }

void Worker::fail(const char* kind, const char* text, Address address) {
    claim_fault(kind, text, address);
    leave();
}

}  // namespace cunest::cpu
