#include "graph.hpp"

#include "core/nvtx.hpp"
#include "submission.hpp"

namespace cunest::core {

using heap::kOwnerSlots;

void Graph::record(Function& function, Launch& launch) {
    Module& module = *function.module;
    module.check_not_inherited();
    std::vector<Nest*> nests = nests_;
    nests.insert(nests.end(), launch.nests.begin(), launch.nests.end());
    if (launch.module_heap) nests.push_back(launch.module_heap);
    check_nests(module.context, nests);
    LaunchConfig& config = launch.config;
    if (!config.grid.x) return;

    const Hold hold(module.lock_);
    const u32 owner = launch.owner->heap.slab;
    const Module::Sizes sizes = module.sizes_for(function, config);
    auto& uses = slots_[function.module];
    // Best is a slot that the graph has given this owner, then one that it does not use at all.
    u32 best = sizes.first;
    for (u32 size = sizes.first, lowest = ~0u; size <= sizes.last; size += 2) {
        const u32 content = heap::make_slot(size, owner), now = module.slot_for(size).content;
        const auto use = uses.find(size % kOwnerSlots);
        const u32 if_unused = now == content ? 1 : now ? 3 : 2;
        const u32 cost = use == uses.end() ? if_unused : use->second.last == content ? 0 : 4;
        if (cost < lowest) best = size, lowest = cost;
    }
    config.padding = best - config.shared;
    const u32 content = heap::make_slot(best, owner);
    Use& use = uses.emplace(best % kOwnerSlots, Use{content, content}).first->second;

    const std::string params(static_cast<const char*>(config.params), config.param_bytes);
    const u64 slot = use.last == content ? 0 : module.address_of(module.slot_for(best));
    kept_.push_back(launch.arguments);
    for (Nest* nest : nests) {
        if (!std::count(nests_.begin(), nests_.end(), nest))
            kept_.push_back(nest->shared_from_this());
    }
    steps_.push_back({function.kernel, config, params, slot, content});
    use.last = content;
    owners_.insert(launch.owner);
    nests_.swap(nests);
}

void Graph::launch(Stream stream, const std::function<void()>& once_held) {
    if (nests_.empty()) return;
    const NvtxRange range("launch graph");
    Nest& first = *nests_[0];
    Device& device = first.device;
    for (Nest* nest : nests_) nest->check_open();
    device.check_stream(stream);
    {
        const std::lock_guard lock(mutex_);
        if (!replay_) replay_ = device.instantiate(steps_);
    }
    Submission submission(nests_, first);
    if (once_held) once_held();
    for (Nest* nest : nests_) {
        for (const Nest* owner : owners_) nest->share_errors_of(*owner);
    }
    std::vector<Hold> holds;
    for (const auto& [module, uses] : slots_) holds.emplace_back(module->lock_);
    const auto for_each_slot = [&](auto visit) {
        for (const auto& [module, uses] : slots_) {
            for (const auto& [index, use] : uses) visit(*module, module->slots_[index], use);
        }
    };
    const EventPtr event = submission.run(stream, nullptr, [&] {
        for_each_slot([&](Module& module, Module::Slot& slot, Use use) {
            module.write(slot, use.first, stream);
            if (use.last != use.first) slot.content = 0;  // a fault may end the replay anywhere
        });
        device.replay(*replay_, stream);
        for_each_slot(
            [&](Module& module, Module::Slot& slot, Use) { module.after_use(slot, stream); });
    });
    for_each_slot([&](Module&, Module::Slot& slot, Use) { slot.last_use = event; });
    if (event) first.keep(shared_from_this(), nullptr);
}

}  // namespace cunest::core
