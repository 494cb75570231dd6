#include "process.hpp"

#include <pthread.h>

#include <cstdlib>

namespace cunest::core {
namespace {

// The contexts whose threads this thread's fork has stopped.
thread_local std::vector<Context*> stopped;

}  // namespace

Process*& Process::current() {
    static Process* process = [] {
        const auto after_fork_in_parent = [] {
            for (Context* each : std::exchange(stopped, {})) each->growth.resume();
        };
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
        return new Process;
    }();
    return process;
}

const Driver* Process::driver() {
    const std::lock_guard lock(mutex_);
    if (!driver_ && !parent_had_driver_) driver_ = Driver::load();
    return driver_ ? &*driver_ : nullptr;
}

Context& Process::context(bool on_gpu, int index) {
    const std::lock_guard lock(mutex_);
    if (const auto found = selected_.find({on_gpu, index}); found != selected_.end()) {
        return *found->second;
    }
    if (on_gpu && parent_had_driver_) refuse_after_fork();
    if (on_gpu && !driver()) throw Error(Error::kOther, "no NVIDIA driver has a usable GPU");
    if (!on_gpu && index) {
        throw Error(Error::kArgument,
                    "device: the CPU back end has only device 0, got " + std::to_string(index));
    }
    Context& opened = adopt(on_gpu ? open_gpu(*driver_, index) : open_cpu());
    select(opened);
    return opened;
}

Context& Process::adopt(std::unique_ptr<Device> device) {
    const std::lock_guard lock(mutex_);
    entries_ = new Entry{{std::move(device), host_copy_}, entries_};
    // The growth threads must be out of the driver before its own, earlier hook shuts it down.
    [[maybe_unused]] static const int registered =
        std::atexit([] { get().for_each_context([](Context& each) { each.growth.stop(); }); });
    return entries_.load()->context;
}

void Process::select(Context& context) {
    const std::lock_guard lock(mutex_);
    selected_[{context.device.is_gpu, context.device.index}] = &context;
}

// Idle threads end, and start again when they are needed. So a process with no threads of its own
// forks with none, and Python has no cause to warn.
void Process::before_fork() {
    get().host_copy_.stop();
    get().for_each_context([](Context& each) { stopped.emplace_back(&each)->growth.stop(); });
}

void Process::after_fork_in_child() {
    Process* parent = std::exchange(current(), new Process);
    parent->for_each_context([](Context& each) { each.inherited = true; });
    get().parent_had_driver_ = parent->driver_ || parent->parent_had_driver_;
    stopped.clear();
}

}  // namespace cunest::core
