#include "module.hpp"

#include "core/nvtx.hpp"
#include "submission.hpp"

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
    if (foreign_launches) context.growth.add_unseen_launchers(1);
}

std::shared_ptr<Module> Module::of_program(Context& context, u64 slots) {
    return {new Module(context, slots), [](Module*) {}};  // it lasts as long as the context
}

Module::Module(Context& context, u64 slots)
    : context(context), device_(context.device), foreign_launches_(true), slots_address_(slots) {
    device_.at_once([&](Stream own) { device_.zero(slots, 4 * kOwnerSlots, own); });
}

Module::~Module() {
    if (foreign_launches_) context.growth.add_unseen_launchers(-1);
    context.unload_later(handle_);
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
Module::Sizes Module::sizes_for(Function& function, const LaunchConfig& config) {
    Kernel& kernel = function.kernel;
    u32 most = std::min(kOwnerSlots - 1, kernel.max_dynamic_shared - config.shared);
    const u32 threads = config.block.x * config.block.y * config.block.z;
    auto& resident = function.resident;
    if (resident.threads != threads || resident.shared != config.shared) {
        resident = {threads, config.shared, device_.resident_blocks(kernel, threads, config.shared),
                    device_.resident_blocks(kernel, threads, config.shared + most)};
    }
    const u64 blocks = u64(config.grid.x) * config.grid.y * config.grid.z;
    if ((config.covers.address ? resident.plain : std::min(blocks, resident.plain)) >
        resident.padded) {
        most = std::min(most, -(kernel.static_shared + config.shared) % 128);
    }
    // With no room for padding, the launch's own size must do, odd or not.
    return {std::min(config.shared | 1, config.shared + most), config.shared + most};
}

void Module::write(Slot& slot, u32 content, Stream stream) {
    if (slot.content == content) return;
    if (is_pinned(slot)) {
        throw Error(Error::kArgument,
                    "a captured launch with another owner has this size of shared memory; ask for "
                    "a few bytes less");
    }
    device_.order(stream, slot.last_use);
    slot.content = 0;
    device_.store(address_of(slot), content, stream);
    slot.content = content;
}

void Module::after_use(Slot& slot, Stream stream) {
    if (foreign_launches_ && !slot.pinned_by)
        device_.store(address_of(slot), slot.content = 0, stream);
}

Module::Slot& Module::name_owner(Function& function, LaunchConfig& config, u32 owner) {
    const auto [first, last] = sizes_for(function, config);
    u32 size = first;
    while (size <= last && slot_for(size).content != heap::make_slot(size, owner)) size += 2;
    // Slots are taken in turn, passing over those that would make this stream wait for another.
    for (u32 count = (last - first) / 2 + 1, left = size > last ? count : 0; left; --left) {
        const EventPtr& use = slot_for(size = first + 2 * (turn_++ % count)).last_use;
        if (!use || use->stream == config.stream || device_.done(use)) break;
    }
    config.padding = size - config.shared;
    write(slot_for(size), heap::make_slot(size, owner), config.stream);
    return slot_for(size);
}

void Module::pin_owner(Function& function, LaunchConfig& config, const Nest& owner) {
    const u32 last = std::min(config.shared + kOwnerSlots - 1, function.kernel.max_dynamic_shared);
    u32 chosen = 0;
    for (u32 size = config.shared + (2 - config.shared) % 4; size <= last; size += 4) {
        const Slot& slot = slot_for(size);
        const bool is_ready = slot.content == heap::make_slot(size, owner.heap.slab);
        if (is_pinned(slot) ? is_ready : !chosen) chosen = size;
    }
    if (!chosen) {
        throw Error(Error::kArgument,
                    "captured launches of one module can have 32 owners, and need 3 bytes of "
                    "shared memory to spare; close some nests, or use cn.Graph");
    }
    Slot& slot = slot_for(chosen);
    device_.at_once(
        [&](Stream own) { write(slot, heap::make_slot(chosen, owner.heap.slab), own); });
    slot.pinned_by = owner.heap.owner;
    config.padding = chosen - config.shared;
}

// All that a replay needs is done now, outside the capture, and the owner keeps the rest.
void Module::capture(Function& function, Launch& launch) {
    // Such a graph must be uploaded before its launch, which other libraries do not do.
    if (launch.config.covers.address) {
        throw Error(Error::kArgument,
                    "another library cannot capture forall over a view; give forall the most "
                    "that the length can be, or use cn.Graph");
    }
    for (Nest* nest : launch.nests) nest->before_capture();
    pin_owner(function, launch.config, *launch.owner);
    launch.owner->borrow({}, function.module);
    if (launch.arguments) launch.owner->borrow({}, launch.arguments);
    device_.launch(function.kernel, launch.config);
}

// Only a node of a graph can be given its grid by the device. A loop uses one graph again.
void Module::launch_sized(Function& function, const LaunchConfig& config, Nest& owner) {
    const Step step{
        function.kernel, config, {static_cast<const char*>(config.params), config.param_bytes}};
    const auto key = [](const Step& s) {
        return std::tie(s.params, s.config.padding, s.config.shared, s.config.block.x,
                        s.config.covers.address, s.config.covers.kind);
    };
    if (!function.sized || key(function.sized->steps[0]) != key(step)) {
        function.sized = device_.instantiate({step});
    }
    owner.keep(function.sized, nullptr);
    device_.replay(*function.sized, config.stream);
}

void Module::launch(Function& function, Launch& launch) {
    check_not_inherited();
    const NvtxRange range("launch", function.kernel.symbol);
    LaunchConfig& config = launch.config;
    if (!launch.owner) return device_.launch(function.kernel, config);

    auto& nests = launch.nests;
    Nest* const unordered =
        std::count(nests.begin(), nests.end(), launch.module_heap) ? nullptr : launch.module_heap;
    if (unordered) nests.push_back(unordered);
    check_nests(context, nests);
    launch.captured = device_.is_capturing(config.stream);
    if (!config.grid.x) return;
    Submission submission(nests, *launch.owner);
    if (launch.once_held) launch.once_held();
    const Hold slots(lock_);
    if (launch.captured) return capture(function, launch);

    Slot* slot = nullptr;
    const EventPtr event = submission.run(config.stream, unordered, [&] {
        slot = &name_owner(function, config, launch.owner->heap.slab);
        try {
            config.covers.address ? launch_sized(function, config, *launch.owner)
                                  : device_.launch(function.kernel, config);
        } catch (...) {
            after_use(*slot, config.stream);
            throw;
        }
        after_use(*slot, config.stream);
    });
    if (!event) return;
    slot->last_use = event;
    launch.owner->keep(function.module, nullptr);
    if (launch.arguments) launch.owner->keep(launch.arguments, event);
}

}  // namespace cunest::core
