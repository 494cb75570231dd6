// A device's heap: its address range, its pool of slabs, and the kernels of heap/service.cuh.
#pragma once

#include <functional>
#include <map>

#include "pool.hpp"

namespace cunest::core {

// A block's address, and the size that was asked for.
struct Extent {
    u64 address, size;
};

struct Totals {
    u64 blocks, bytes;
};

constexpr u64 slabs_for(u64 bytes) {
    return (bytes >> heap::kSlabShift) + (bytes % heap::kSlabBytes != 0);
}

// It lasts as long as the process: a running kernel may still write to its pinned memory.
class Arena {
public:
    explicit Arena(Device& device);

    u64 address_of(u64 slab) const { return base + heap::slab_offset(u32(slab)); }
    u64 entry_of(u64 slab) const { return base + heap::entry_offset(u32(slab)); }
    // The owner word of the nest that holds `address`, or 0.
    u64 holder(u64 address);

    // Tells a loaded module where the heap is, and which nest a launch has if it names none.
    void attach(void* module, u32 default_owner);
    // The same for a program's source file, by the address of its `cunest_context`.
    void attach(u64 context, u32 default_owner, u32 slots);

    // The core compiles nothing, so its host hands it service.cu, built for this device. That must
    // happen before the first launch, and before the first call below. Those are for idle nests,
    // and wait for their kernels.
    void set_service_image(std::string image);
    // A program has the kernels in its own code instead.
    using FindKernel = std::function<Kernel(const std::string& name)>;
    void set_service(FindKernel find);
    std::unique_lock<std::mutex> lock_service();
    Totals totals(u64 owner);
    std::vector<Extent> blocks(u64 owner);  // by address
    void free(const std::vector<u64>& addresses);
    // Frees `address` if it starts a live block, and gives what it was. Kernels may be running.
    heap::Block::Status free_if_live(u64 address);
    void shift_pointers(const std::vector<u64>& addresses, u64 shift);
    void make_spare(u32 nest, u32 first, u32 count);
    void drain_cursors(u32 nest);

    Device& device;
    heap::Mailroom& mailroom;
    const u64 base;
    Pool pool;

private:
    // Calls `visit(first, count)` for each batch of the nest's slabs, with its totals in
    // `by_slab_`.
    void count_blocks(u64 owner, const std::function<void(u32, u32)>& visit);
    template <class... Params>
    void run(const std::string& kernel, u64 threads, Params... params);
    template <class... Params>
    void run_on_each(const std::string& kernel, const std::vector<u64>& addresses,
                     Params... params);

    std::mutex service_mutex_;
    std::string service_image_;
    void* service_ = nullptr;
    FindKernel find_service_;
    std::map<std::string, Kernel> kernels_;
    // Pinned: the kernels read and write them directly.
    Totals* by_slab_ = nullptr;
    Extent* by_block_ = nullptr;
};

}  // namespace cunest::core
