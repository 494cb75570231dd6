// What is known of the host's own memory: enough to see that a copy overruns a buffer.
#include <map>

#include "image.hpp"
#include "memory.hpp"
#include "state.hpp"

extern "C" void __libc_free(void* p);
extern "C" void* __libc_realloc(void* p, std::size_t bytes);

namespace cunest::cpu::program {
namespace {

struct HostMemory {
    std::mutex lock;
    std::map<Address, std::size_t> blocks, registered;
};

// Null until the first use, because libraries call `free` before this one is initialised.
std::atomic<HostMemory*> known{nullptr};
// Set while the maps change, since they free their own nodes.
thread_local bool inside = false;

struct Locked {
    Locked() {
        known = &memory;
        memory.lock.lock();
        inside = true;
    }
    ~Locked() {
        inside = false;
        memory.lock.unlock();
    }
    HostMemory& memory = forever<HostMemory>();
};

std::optional<Object> find(const std::map<Address, std::size_t>& ranges, Address p) {
    const auto after = ranges.upper_bound(p);
    if (after == ranges.begin()) return std::nullopt;
    const Object range{{std::prev(after)->first, std::prev(after)->second}, Space::kHost};
    return range.holds(p) ? std::optional(range) : std::nullopt;
}

// False if `p` is CUDA's, which is a fault that the C library would not survive.
bool forget(void* p, const char* call) {
    if (cuda_memory.holds(Address(p))) return release(p, {}, call);
    if (p && known && !inside && !on_device()) Locked().memory.blocks.erase(Address(p));
    return true;
}

}  // namespace

void note_host_block(void* p, std::size_t bytes) {
    if (p) Locked().memory.blocks[Address(p)] = bytes;
}

std::optional<Object> host_object(Address p) {
    if (const Object* variable = image.host.find(p)) return *variable;
    return find(Locked().memory.blocks, p);
}

std::optional<Extent> rest_of_frame(Address p) {
    const Extent stack = current_stack();
    if (!stack.holds(p)) return std::nullopt;
    for (Address frame = Address(__builtin_frame_address(0)); frame <= p;) {
        const Address* record = reinterpret_cast<const Address*>(frame);
        const Address next = record[0];
        if (next <= frame || next % 8 || !stack.holds(next, 16)) break;
        // Only the program's own functions are sure to keep a frame pointer.
        if (next > p && image.code.holds(record[1])) return Extent{p, next - p};
        frame = next;
    }
    return std::nullopt;
}

bool register_host(Extent range) {
    Locked locked;
    auto& registered = locked.memory.registered;
    const auto next = registered.lower_bound(range.start);
    if (find(registered, range.start) || (next != registered.end() && range.holds(next->first))) {
        return false;
    }
    return registered.emplace(range.start, range.size).second;
}

bool unregister_host(Address start) { return Locked().memory.registered.erase(start); }

bool is_registered(Address p, std::size_t bytes) {
    const std::optional<Object> range = find(Locked().memory.registered, p);
    return range && range->holds(p, bytes);
}

}  // namespace cunest::cpu::program

// These replace the C library's for the whole process, since any library may free a block that the
// program allocated, and a record that outlived its block would give a false report.

extern "C" __attribute__((visibility("default"))) void free(void* p) noexcept {
    if (cunest::cpu::program::forget(p, "free")) __libc_free(p);
}

extern "C" __attribute__((visibility("default"))) void* realloc(void* p, size_t bytes) noexcept {
    return cunest::cpu::program::forget(p, "realloc") ? __libc_realloc(p, bytes) : nullptr;
}
