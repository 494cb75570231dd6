#include "module.hpp"

#include <algorithm>

namespace cunest::core {

using heap::kOwnerSlots;

std::shared_ptr<Module> Module::load(Context& context, const std::string& image,
                                     bool foreign_launches) {
    return {new Module(context, image, foreign_launches), [](Module* module) {
                if (!module->context.inherited) delete module;
            }};
}

Module::Module(Context& context, const std::string& image, bool foreign_launches)
    : context(context), device_(context.device), foreign_launches_(foreign_launches) {
    check_not_inherited();
    context.unload_modules();
    const u32 default_owner = context.default_heap()->heap.slab;
    handle_ = device_.load(image);
    try {
        context.arena.attach(handle_, default_owner);
        slots_address_ = variable("cunest_owners").value().address;
    } catch (...) {
        device_.unload(handle_);
        throw;
    }
}

void Module::check_not_inherited() const {
    if (!context.inherited) return;
    throw Error(Error::kClosed,
                "this module was inherited through fork, and belongs to the parent");
}

std::optional<Function> Module::function(const std::string& symbol) {
    check_not_inherited();
    auto kernel = device_.kernel(handle_, symbol);
    return kernel ? std::optional(Function{shared_from_this(), std::move(*kernel)}) : std::nullopt;
}

std::optional<Variable> Module::variable(const std::string& symbol) {
    check_not_inherited();
    return device_.variable(handle_, symbol);
}

// Shared memory is handed out in units of at least 128 bytes. Padding may reach into one more,
// unless fewer of the launch's blocks would then run at once.
u32 Module::most_padding(Function& function, const LaunchConfig& config) {
    Kernel& kernel = function.kernel;
    const u32 most = std::min(kOwnerSlots - 1, kernel.max_dynamic_shared - config.shared);
    const u32 threads = config.block.x * config.block.y * config.block.z;
    auto& resident = function.resident;
    if (resident.threads != threads || resident.shared != config.shared) {
        resident = {threads, config.shared, device_.resident_blocks(kernel, threads, config.shared),
                    device_.resident_blocks(kernel, threads, config.shared + most)};
    }
    const u64 blocks = u64(config.grid.x) * config.grid.y * config.grid.z;
    if (std::min(blocks, resident.plain) <= resident.padded) return most;
    return std::min(most, -(kernel.static_shared + config.shared) % 128);
}

Module::Slot& Module::name_owner(Function& function, LaunchConfig& config, u32 owner) {
    // The sizes to choose from. With no room for padding, the launch's own must do, odd or not.
    const u32 last = config.shared + most_padding(function, config);
    const u32 first = std::min(config.shared | 1, last), count = (last - first) / 2 + 1;
    const auto choose = [&](u32 number) -> Slot& {
        config.padding = first + 2 * (number % count) - config.shared;
        return slots_[(config.shared + config.padding) % kOwnerSlots];
    };
    const auto content = [&] { return heap::make_slot(config.shared + config.padding, owner); };
    for (u32 size = first; size <= last; size += 2) {
        if (slots_[size % kOwnerSlots].content == heap::make_slot(size, owner)) {
            return choose((size - first) / 2);
        }
    }
    // Slots are taken in turn, passing over those that would make this stream wait for another.
    for (u32 passed = 0; passed < count; ++passed, ++turn_) {
        const EventPtr& use = choose(turn_).last_use;
        if (!use || use->stream == config.stream || device_.done(use)) break;
    }
    Slot& slot = choose(turn_++);
    device_.order(config.stream, slot.last_use);
    slot.content = 0;
    device_.store(address_of(slot), content(), config.stream);
    slot.content = content();
    return slot;
}

void Module::launch(Function& function, Launch& launch) {
    check_not_inherited();
    LaunchConfig& config = launch.config;
    if (!launch.owner) return device_.launch(function.kernel, config);

    // Locks are taken in one order, by address. The module's heap is locked like the others.
    auto& nests = launch.nests;
    Nest* const unordered =
        std::count(nests.begin(), nests.end(), launch.module_heap) ? nullptr : launch.module_heap;
    if (unordered) nests.push_back(unordered);
    std::sort(nests.begin(), nests.end());
    nests.erase(std::unique(nests.begin(), nests.end()), nests.end());
    for (Nest* nest : nests) {
        nest->check_open();
        if (&nest->context == &context) continue;
        throw Error(Error::kArgument, "its nests are on different devices, " +
                                          std::to_string(device_.index) + " and " +
                                          std::to_string(nest->device.index));
    }
    device_.check_stream(config.stream);
    if (!config.grid.x) return;
    if (context.arena.pool.under_pressure()) context.reclaim_before_launch(*launch.owner);
    std::vector<Hold> holds;
    holds.reserve(nests.size());
    for (Nest* nest : nests) holds.emplace_back(nest->lock);
    for (Nest* nest : nests) nest->check_open();

    const Hold slots(lock_);
    Slot* slot = nullptr;
    std::shared_ptr<PendingFault> fault;
    try {
        for (Nest* nest : nests) nest->before_launch(config.stream, nest != unordered);
        context.arena.pool.forget_refusals();
        slot = &name_owner(function, config, launch.owner->heap.slab);
        try {
            device_.launch(function.kernel, config);
        } catch (const KernelError& error) {
            if (!device_.survives_faults) throw;
            fault = std::make_shared<PendingFault>(error);
        } catch (const Interrupted&) {
            // The CPU has stopped its threads wherever they were.
            for (Nest* nest : nests) nest->heap.drain_cursors();
            throw;
        }
        if (foreign_launches_) device_.store(address_of(*slot), slot->content = 0, config.stream);
        const EventPtr event = slot->last_use = device_.record(config.stream);
        for (Nest* nest : nests) nest->after_launch(event, *launch.owner, nest != unordered);
        if (event) launch.owner->keep(function.module, nullptr);
        if (event && launch.arguments) launch.owner->keep(launch.arguments, event);
    } catch (...) {
        // Some work may be queued with no event behind it.
        device_.drain(config.stream);
        if (slot && foreign_launches_) device_.write(address_of(*slot), slot->content = 0);
        throw;
    }
    if (!fault) return;
    context.note_fault(fault);
    for (Nest* nest : nests) nest->after_fault(fault);
}

}  // namespace cunest::core
