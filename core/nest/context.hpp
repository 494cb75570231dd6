// All that cunest keeps for one device. It lasts as long as the process.
#pragma once

#include "core/device/staging.hpp"
#include "core/heap/arena.hpp"
#include "growth_thread.hpp"

namespace cunest::core {

// A fault of a kernel on the CPU. A launch does not wait, so it does not raise the fault either:
// the next call that waits for one of its nests does, once.
struct PendingFault {
    explicit PendingFault(KernelError error, u64 owner = 0)
        : error(std::move(error)), owner(owner) {}

    void raise_once() {
        if (!raised.exchange(true)) throw error;
    }

    const KernelError error;
    const u64 owner;  // for the exception of a Python kernel, on either device: its launch's
    std::atomic<bool> raised{false};
};

class Context {
public:
    Context(std::unique_ptr<Device> opened, ParallelCopy& host_copy)
        : device(*opened), arena(device), staging(device, host_copy), growth(arena.pool) {
        device_ = std::move(opened);
    }

    // A `rootless` nest is a heap that modules may never use, so it counts only once they have.
    std::shared_ptr<Nest> open_nest(std::optional<u64> limit, bool rootless = false);
    // The owner of what kernels allocate in launches that cunest did not make.
    std::shared_ptr<Nest> default_heap();
    // Those that are not yet released.
    std::vector<std::shared_ptr<Nest>> nests();

    // Waits for every nest, and raises the first pending error.
    void synchronize();
    u64 memory_in_use();
    // Gives pooled memory back to the driver, with what idle nests hold beyond their reserve.
    void trim();

    // `attempt()`, and if the device is full, again with all the memory that can be had.
    template <class Attempt>
    auto making_room(Attempt attempt) {
        try {
            return attempt();
        } catch (const DeviceFull&) {
            make_room();
            return attempt();
        }
    }

    void release_when_done(Nest& closed);

    // The rest is for nests and modules.
    void forget(const Nest& released);
    void reclaim_spares();
    // The growth thread cannot take slabs from other nests, so a launch does that ahead of it.
    void reclaim_before_launch(const Nest& owner);
    void note_launch(Nest& nest);
    // An exception of a Python kernel whose launch had that owner, if one is still to be raised.
    std::shared_ptr<PendingFault> raised_by(u64 owner);
    void note_fault(std::shared_ptr<PendingFault> fault);
    // Unloading may wait for the device, so it is left to a call that may: a load or a trim.
    void unload_later(void* module);
    void unload_modules();

    Device& device;
    Arena arena;
    Staging staging;
    GrowthThread growth;
    // It came through `fork`, so its locks may be held by threads that are not there, or a program
    // has reset its device. Nothing touches it, and what refers to it is never destroyed.
    bool inherited = false;

private:
    void make_room();

    std::unique_ptr<Device> device_;
    std::mutex default_mutex_, mutex_;
    std::shared_ptr<Nest> default_heap_;
    std::map<u32, std::shared_ptr<Nest>> nests_, launched_on_;  // by slab
    std::vector<std::shared_ptr<PendingFault>> faults_;         // which may outlive their nests
    std::vector<void*> unloadable_;
};

}  // namespace cunest::core
