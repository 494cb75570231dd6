#include "arena.hpp"

#include <algorithm>
#include <cstring>

namespace cunest::core {
namespace {

using namespace heap;

constexpr u32 kBlockThreads = 64;
constexpr u32 kBatchSlabs = 1 << 15;
constexpr u32 kBatchBlocks = 4 * kMaxPackedSlabs * (kSlabBytes / kGranule);

u64 reserve_addresses(Device& device) {
    if (const u64 base = device.reserve(entry_offset(kSlabs))) return base;
    throw Error(Error::kMemory, "cannot reserve " + std::to_string(kArenaBytes >> 30) +
                                    " GiB of addresses for " + device.name +
                                    "; they take no memory, so raise any limit on address space "
                                    "(ulimit -v)");
}

}  // namespace

Arena::Arena(Device& device)
    : device(device),
      mailroom(*new (device.allocate_pinned(sizeof(Mailroom))) Mailroom()),
      base(reserve_addresses(device)),
      pool(device, base, mailroom) {
    // A failed allocation is better than a display driver ending the kernel, after 2 s or more.
    mailroom.patience = device.has_time_limit ? 1000 : 5000;
    device.use_fault_record(&mailroom.fault);
    if (device.sanitized) pool.commit_ahead();
}

u64 Arena::holder(u64 address) {
    return address - base < kArenaBytes ? pool.holder(u32((address - base) >> kSlabShift)) : 0;
}

void Arena::attach(void* module, u32 default_owner) {
    attach(device.variable(module, "cunest_context").value().address, default_owner, 0);
}

void Arena::attach(u64 context, u32 default_owner, u32 slots) {
    device.write(context,
                 ModuleContext{reinterpret_cast<char*>(base), &mailroom, default_owner, slots});
}

void Arena::set_service(FindKernel find) {
    const std::lock_guard lock(service_mutex_);
    find_service_ = std::move(find);
    kernels_.clear();
}

void Arena::set_service_image(std::string image) {
    const std::lock_guard lock(service_mutex_);
    service_image_ = std::move(image);
}

std::unique_lock<std::mutex> Arena::lock_service() {
    std::unique_lock lock(service_mutex_);
    if (service_image_.empty() && !find_service_) {
        throw std::logic_error("the heap's service kernels were not given");
    }
    if (!by_slab_) {
        const u64 bytes = kBatchSlabs * sizeof(Totals) + kBatchBlocks * sizeof(Extent);
        by_slab_ = reinterpret_cast<Totals*>(device.allocate_pinned(bytes));
        by_block_ = reinterpret_cast<Extent*>(by_slab_ + kBatchSlabs);
    }
    if (find_service_) return lock;
    if (!service_) service_ = device.load(service_image_);
    if (kernels_.empty()) attach(service_, 0);  // they allocate nothing
    return lock;
}

// Each kernel has its 64-bit parameters first, so none needs padding.
template <class... Params>
void Arena::run(const std::string& name, u64 threads, Params... params) {
    if (!kernels_.count(name)) {
        kernels_.emplace(name,
                         service_ ? device.kernel(service_, name).value() : find_service_(name));
    }
    char packed[(sizeof params + ...)], *next = packed;
    ((std::memcpy(next, &params, sizeof params), next += sizeof params), ...);
    const cpu::Index grid{u32((threads + kBlockThreads - 1) / kBlockThreads), 1, 1};
    const Interruptible never(nullptr);
    device.at_once([&](Stream stream) {
        device.launch(kernels_.at(name),
                      {grid, {kBlockThreads, 1, 1}, 0, 0, stream, packed, sizeof packed});
    });
}

void Arena::count_blocks(u64 owner, const std::function<void(u32, u32)>& visit) {
    for (const auto& [start, length] : pool.runs(nest_slab_of(owner))) {
        const auto lock = lock_service();
        for (u32 first = start; first < start + length; first += kBatchSlabs) {
            const u32 count = std::min(kBatchSlabs, start + length - first);
            run("count_blocks", count, owner, by_slab_, first, count);
            visit(first, count);
        }
    }
}

Totals Arena::totals(u64 owner) {
    Totals sum{};
    count_blocks(owner, [&](u32, u32 count) {
        for (u32 i = 0; i < count; ++i) {
            sum = {sum.blocks + by_slab_[i].blocks, sum.bytes + by_slab_[i].bytes};
        }
    });
    return sum;
}

std::vector<Extent> Arena::blocks(u64 owner) {
    std::vector<Extent> found;
    count_blocks(owner, [&](u32 first, u32 count) {
        const std::vector<Totals> counted(by_slab_, by_slab_ + count);
        u64* starts = reinterpret_cast<u64*>(by_slab_);
        for (u32 at = 0, end = 0; at < count; at = end) {
            u64 listed = 0;
            do {
                starts[end - at] = listed;
                listed += counted[end++].blocks;
            } while (end < count && listed + counted[end].blocks <= kBatchBlocks);
            if (listed)
                run("list_blocks", end - at, owner, starts, by_block_, first + at, end - at);
            found.insert(found.end(), by_block_, by_block_ + listed);
        }
    });
    std::sort(found.begin(), found.end(), [](Extent a, Extent b) { return a.address < b.address; });
    return found;
}

template <class... Params>
void Arena::run_on_each(const std::string& kernel, const std::vector<u64>& addresses,
                        Params... params) {
    const auto lock = lock_service();
    for (u64 at = 0; at < addresses.size(); at += kBatchBlocks) {
        const u32 count = u32(std::min<u64>(kBatchBlocks, addresses.size() - at));
        std::copy_n(&addresses[at], count, reinterpret_cast<u64*>(by_block_));
        run(kernel, count, by_block_, params..., count);
    }
}

void Arena::free(const std::vector<u64>& addresses) { run_on_each("free_blocks", addresses); }

Block::Status Arena::free_if_live(u64 address) {
    const u64 owner = holder(address);
    if (!owner) return Block::kNone;
    const auto lock = lock_service();
    run("free_if_live", 1, owner, address, by_slab_);
    return Block::Status(by_slab_->blocks);
}

void Arena::shift_pointers(const std::vector<u64>& addresses, u64 shift) {
    run_on_each("shift_pointers", addresses, shift);
}

void Arena::make_spare(u32 nest, u32 first, u32 count) {
    const auto lock = lock_service();
    run("stock_slabs", ((count - 1) >> kZoneShift) + 1, nest, first, count);
}

void Arena::drain_cursors(u32 nest) {
    const auto lock = lock_service();
    run("drain_cursors", kShards * kClasses, nest);
}

}  // namespace cunest::core
