// An OS thread that runs blocks, one at a time.
//
// A block's threads run in order on one fiber, and another fiber starts only when a thread has to
// wait. So a kernel without barriers never switches stacks.
#pragma once

#include <csetjmp>
#include <memory>
#include <vector>

#include "fiber.hpp"
#include "launch.hpp"
#include "lifetimes.hpp"

namespace cunest::cpu {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kSharedMargin = 64 << 10;  // an overrun this long harms nothing

struct Fiber {
    Context context;
    Stack stack;
    unsigned thread = 0;
    unsigned spins = 0;
    sigjmp_buf after_thread;  // for a thread that exits

    // The warp operation that the thread waits in.
    WarpOp op{};
    unsigned mask = 0, source = 0;
    Word value = 0, result = 0;
};

class Worker {
public:
    // The calling thread's worker, made on first use.
    static Worker& own() { return per_thread<Worker>(); }
    // The same, but null unless the thread is running a kernel.
    static Worker* running() { return running_; }

    // Takes blocks until there are none, or the launch has stopped.
    void work(Launch& launch, unsigned index, unsigned workers);

    Tally barrier(bool vote, unsigned line, bool of_grid = false);
    Word warp(WarpOp op, unsigned mask, Word value, unsigned source);
    unsigned active_mask(Word site);
    unsigned gather(Word site);
    void yield();

    // For a nudge (see signals.hpp), which came when the thread was or was not in the kernel's
    // code.
    void nudged(bool in_kernel_code);
    // Pauses the kernel to call the launch's `interrupted`, if a nudge had to put that off.
    void poll_if_due() {
        if (poll_due_) poll();
    }
    // The same, and the thread ends if that says so. It must not be inside the heap.
    void end_if_interrupted();
    // Whether this thread is calling `interrupted` in the middle of a block.
    bool paused() const { return paused_; }
    bool in_heap() const { return *builtins_.heap_depth; }

    // Whether a fault at `address` means that the running thread's stack is full.
    bool overflowed(Address stack_pointer, Address address) const;
    // Stops the launch. Only its first fault is kept, and only that caller gets the record.
    Fault* claim_fault(const char* kind, const char* text, Address address);
    // Abandons the block. Kernel frames are not unwound, as on a GPU.
    [[noreturn]] void leave();
    // The same, once the block's other threads have finished their calls of the heap.
    [[noreturn]] void abandon_thread();
    // As PTX's `exit`: the thread ends as if its kernel had returned, and no destructor runs.
    [[noreturn]] void exit_thread() { siglongjmp(fiber_->after_thread, 1); }
    [[noreturn]] void fail(const char* kind, const char* text, Address address = 0);

    // Set by the launch's observer, or null.
    Watcher* watcher = nullptr;

    Launch& launch() const { return *launch_; }
    Fiber& fiber() const { return *fiber_; }
    unsigned index() const { return index_; }
    const Builtins& builtins() const { return builtins_; }
    char* dynamic_shared() const { return shared_->bytes + kSharedMargin; }

private:
    struct Warp {
        unsigned live, waiting, gathering;
    };

    // First in, first out. Each thread is in at most one queue.
    struct Queue {
        Fiber* items[kMaxThreads];
        unsigned head = 0, tail = 0;
        bool empty() const { return head == tail; }
        void push(Fiber* fiber) { items[tail++ % kMaxThreads] = fiber; }
        Fiber* pop() { return items[head++ % kMaxThreads]; }
    };

    struct alignas(1024) Shared {
        char bytes[kSharedMargin + kMaxShared + kSharedMargin];
    };

    static void fiber_main();
    void run_threads();
    bool begin_block();
    void end_thread(unsigned thread);
    Fiber* idle_fiber();
    Fiber* next_fiber();
    void resume(Fiber* next);
    void park();
    void poll();
    void leave_if_stopped();
    void open_barrier();
    void wait_for_grid();
    void complete_warp_op(unsigned warp, unsigned mask);
    void complete_gathers();

    static inline thread_local Worker* running_ = nullptr;

    Launch* launch_ = nullptr;
    Builtins builtins_{};
    Fiber* fiber_ = nullptr;
    unsigned index_ = 0;

    std::uint64_t block_ = 0, block_end_ = 0, batch_ = 1;
    unsigned threads_ = 0, started_ = 0, live_ = 0;
    Index indexes_[kMaxThreads];  // of each thread

    unsigned parked_in_heap_ = 0;
    bool ending_ = false;  // only those threads go on

    Tally arriving_{}, passed_{};
    bool at_grid_barrier_ = false;
    Word grid_rounds_ = 0;
    unsigned gathering_ = 0;  // a bit for each warp that has lanes in __activemask()
    Warp warps_[kMaxThreads / kWarpSize];
    Fiber* parked_[kMaxThreads];
    Queue ready_, at_barrier_, yielded_;

    std::vector<std::unique_ptr<Fiber>> fibers_;
    std::size_t fibers_used_ = 0;  // those whose contexts belong to this launch
    std::vector<Fiber*> idle_;
    Context home_;
    Context* paused_ = nullptr;
    bool polls_ = false;
    std::atomic<bool> poll_due_{false};
    sigjmp_buf escape_;
    std::unique_ptr<Shared> shared_{new Shared};
};

}  // namespace cunest::cpu
