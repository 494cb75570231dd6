// The driver and each device's context, with the hooks that look after them at a fork and at exit.
#pragma once

#include "core/device/driver.hpp"
#include "core/nest/context.hpp"

namespace cunest::core {

class Process {
public:
    // The child of a fork gets a new one, and none of the parent's contexts.
    static Process& get() { return *current(); }

    // Null if the machine has no NVIDIA driver with a usable GPU.
    const Driver* driver();
    // The context of a GPU, or of the CPU, which is opened at the first call.
    Context& context(bool on_gpu, int index);
    // Gives a device of the caller's own a context.
    Context& adopt(std::unique_ptr<Device> device);
    // Makes `context` give this one for its kind and number.
    void select(Context& context);

    template <class Visit>
    void for_each_context(Visit visit) {
        for (Entry* entry = entries_; entry; entry = entry->older) {
            if (!entry->context.inherited) visit(entry->context);
        }
    }

private:
    struct Entry {
        Context context;
        Entry* older;
    };

    Process() = default;
    static Process*& current();
    static void before_fork();
    static void after_fork_in_child();

    // The hooks take no lock: the driver itself may fork while a device is being opened.
    std::recursive_mutex mutex_;
    std::atomic<Entry*> entries_{nullptr};
    std::map<std::pair<bool, int>, Context*> selected_;
    std::optional<Driver> driver_;
    bool parent_had_driver_ = false;
    ParallelCopy host_copy_;
};

}  // namespace cunest::core
