// Loaded code, and the launching of its kernels in order with their nests' other work.
//
// A launch names its owner by padding its dynamic shared memory to the size that a slot of the
// module was written for (see `kOwnerSlots`). Any other size gives the default heap. Padded sizes
// are odd, which others' hardly are. A slot is rewritten in stream order, behind the last launch
// that used it, so launches with different owners overlap, and a loop writes no slot.
//
// Another library's graph is replayed unseen, so a launch that it captures pins its slot until the
// owner is released. Those sizes are 2 more than a multiple of 4, which leaves the odd ones free.
#pragma once

#include <array>
#include <functional>

#include "nest.hpp"

namespace cunest::core {

class Module;

struct Function {
    std::shared_ptr<Module> module;
    Kernel kernel;

    // How many blocks of the last shape run at once, without and with the most padding.
    struct {
        u32 threads = 0, shared = 0;
        u64 plain = 0, padded = 0;
    } resident{};
    std::shared_ptr<Replay> sized{};  // the graph of its last launch with `covers`
};

struct Launch {
    LaunchConfig config;
    // Those that the kernel follows and is followed by, the owner included. With none, the caller
    // orders the kernel and waits for it, it must not allocate, and a fault is thrown at once.
    std::vector<Nest*> nests{};
    Nest* owner = nullptr;
    Nest* module_heap = nullptr;
    Keep arguments{};  // until the kernel has ended
    // Called with the nests held. If it throws, nothing is queued.
    std::function<void()> once_held{};
    bool captured = false;  // the result: whether another library's graph has taken it
};

class Module : public std::enable_shared_from_this<Module> {
public:
    // With `foreign_launches`, others may launch its kernels too, as `<<<...>>>` does. Each slot is
    // then cleared behind its launch, so that no later one can take that owner, and the growth
    // thread always looks for requests.
    static std::shared_ptr<Module> load(Context& context, const std::string& image,
                                        bool foreign_launches = false);
    // A program's own code, whose files all read the slots at `slots`.
    static std::shared_ptr<Module> of_program(Context& context, u64 slots);
    Module(const Module&) = delete;

    std::optional<Function> function(const std::string& symbol);
    std::optional<Variable> variable(const std::string& symbol);
    void check_not_inherited() const;

    // It sorts `launch.nests`.
    void launch(Function& function, Launch& launch);

    Context& context;

private:
    friend class Graph;

    struct Slot {
        u32 content = 0;
        EventPtr last_use;
        u64 pinned_by = 0;  // an owner word
    };
    // Every second one of these may name an owner.
    struct Sizes {
        u32 first, last;
    };

    Module(Context& context, const std::string& image, bool foreign_launches);
    Module(Context& context, u64 slots);
    ~Module();

    Sizes sizes_for(Function& function, const LaunchConfig& config);
    Slot& slot_for(u32 size) { return slots_[size % heap::kOwnerSlots]; }
    bool is_pinned(const Slot& slot) {
        return slot.pinned_by && context.arena.pool.held(slot.pinned_by);
    }
    void write(Slot& slot, u32 content, Stream stream);
    void after_use(Slot& slot, Stream stream);
    Slot& name_owner(Function& function, LaunchConfig& config, u32 owner);
    void pin_owner(Function& function, LaunchConfig& config, const Nest& owner);
    void capture(Function& function, Launch& launch);
    void launch_sized(Function& function, const LaunchConfig& config, Nest& owner);
    u64 address_of(const Slot& slot) const { return slots_address_ + 4 * (&slot - slots_.data()); }

    Device& device_;
    const bool foreign_launches_;
    void* handle_ = nullptr;
    u64 slots_address_;
    LongLock lock_;  // on the slots, and on the functions
    std::array<Slot, heap::kOwnerSlots> slots_;
    u32 turn_ = 0;
};

}  // namespace cunest::core
