#include "context.hpp"

#include <algorithm>
#include <cstring>

#include "nest.hpp"

namespace cunest::core {
namespace {

std::shared_ptr<PendingFault> take_raised(Arena& arena, u64 owner) {
    const u32 slab = heap::nest_slab_of(owner);
    u32& flag = arena.pool.box(slab).raised;
    if (!__atomic_load_n(&flag, __ATOMIC_ACQUIRE)) return nullptr;
    const heap::Raised record = arena.mailroom.raised[slab % heap::kRaisedRecords];
    __atomic_store_n(&flag, 0, __ATOMIC_RELEASE);
    if (record.owner != owner) {
        const char* text = "a Python kernel failed, and another's exception has replaced its own";
        return std::make_shared<PendingFault>(KernelError("Exception", text), owner);
    }
    const auto text = [](const auto& held) {
        return std::string(held, strnlen(held, sizeof held));
    };
    KernelError error(text(record.kind), text(record.kind) + (record.text[0] ? ": " : "") +
                                             text(record.text) + ", at " + text(record.file) + ":" +
                                             std::to_string(record.line) + ", in thread " +
                                             triple(record.thread) + " of block " +
                                             triple(record.block));
    error.file = text(record.file), error.line = record.line;
    return std::make_shared<PendingFault>(error, owner);
}

void drop_raised(std::vector<std::shared_ptr<PendingFault>>& faults) {
    const auto raised = [](const auto& each) { return each->raised.load(); };
    faults.erase(std::remove_if(faults.begin(), faults.end(), raised), faults.end());
}

}  // namespace

using Lock = std::lock_guard<std::mutex>;

std::shared_ptr<Nest> Context::open_nest(std::optional<u64> limit, bool rootless) {
    if (inherited) throw Error(Error::kClosed, "this device was inherited through fork");
    const auto nest = making_room([&] { return std::make_shared<Nest>(*this, limit, rootless); });
    const Lock lock(mutex_);
    return nests_[nest->heap.slab] = nest;
}

std::shared_ptr<Nest> Context::default_heap() {
    const Lock lock(default_mutex_);
    if (!default_heap_) default_heap_ = open_nest(std::nullopt, true);
    const std::lock_guard held(default_heap_->lock);
    default_heap_->heap.prepare_now();
    return default_heap_;
}

std::vector<std::shared_ptr<Nest>> Context::nests() {
    const Lock lock(mutex_);
    std::vector<std::shared_ptr<Nest>> all;
    for (const auto& [slab, nest] : nests_) all.push_back(nest);
    return all;
}

void Context::forget(const Nest& released) {
    const Lock lock(mutex_);
    if (auto fault = take_raised(arena, released.heap.owner)) faults_.push_back(std::move(fault));
    nests_.erase(released.heap.slab);
    launched_on_.erase(released.heap.slab);
}

void Context::release_when_done(Nest& closed) {
    if (closed.clean_up(true)) return;
    closed.wait();
    closed.clean_up(true);
}

void Context::synchronize() {
    for (const auto& nest : nests()) {
        try {
            nest->hold_idle();
        } catch (const Error& error) {
            if (error.kind != Error::kClosed) throw;
        }
        release_when_done(*nest);
    }
    std::unique_lock lock(mutex_);
    const auto faults = faults_;
    lock.unlock();
    for (const auto& fault : faults) fault->raise_once();
}

u64 Context::memory_in_use() {
    u64 bytes = 0;
    for (const auto& nest : nests()) bytes += nest->bytes_in_use();
    return bytes;
}

void Context::trim() {
    make_room();
    if (!device.sanitized) arena.pool.trim();
}

void Context::make_room() {
    // A device that has faulted refuses memory too, and must not be reported as full.
    device.synchronize(device.own_stream);
    for (const auto& nest : nests()) {
        nest->closed() ? release_when_done(*nest) : (void)nest->clean_up(true);
    }
    unload_modules();
    reclaim_spares();
}

void Context::reclaim_spares() {
    for (const auto& nest : nests()) nest->reclaim_if_idle();
}

void Context::note_launch(Nest& nest) {
    if (nest.launched_on.exchange(true)) return;
    const Lock lock(mutex_);
    launched_on_[nest.heap.slab] = nest.shared_from_this();
}

void Context::reclaim_before_launch(const Nest& owner) {
    std::vector<std::shared_ptr<Nest>> large;
    {
        const Lock lock(mutex_);
        for (auto at = launched_on_.begin(); at != launched_on_.end();) {
            if (at->second->bytes_in_use() < device.total_memory / 64) {
                at->second->launched_on = false;
                at = launched_on_.erase(at);
            } else {
                large.push_back(at++->second);
            }
        }
    }
    for (const auto& nest : large) {
        if (nest.get() != &owner) nest->reclaim_if_worthwhile();
    }
}

std::shared_ptr<PendingFault> Context::raised_by(u64 owner) {
    const Lock lock(mutex_);
    const auto open = nests_.find(heap::nest_slab_of(owner));
    if (open != nests_.end() && open->second->heap.owner == owner) {
        drop_raised(faults_);
        if (auto fault = take_raised(arena, owner)) faults_.push_back(std::move(fault));
    }
    for (const auto& fault : faults_) {
        if (fault->owner == owner && !fault->raised) return fault;
    }
    return nullptr;
}

void Context::note_fault(std::shared_ptr<PendingFault> fault) {
    const Lock lock(mutex_);
    drop_raised(faults_);
    faults_.push_back(std::move(fault));
}

void Context::unload_later(void* module) {
    const Lock lock(mutex_);
    unloadable_.push_back(module);
}

void Context::unload_modules() {
    std::unique_lock lock(mutex_);
    const auto modules = std::exchange(unloadable_, {});
    lock.unlock();
    for (void* module : modules) device.unload(module);
}

}  // namespace cunest::core
