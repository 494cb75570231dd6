// The calls of cunest/program/abi.hpp, which stand around a program's calls of the CUDA runtime.
#include "heaps.hpp"

namespace cunest::program {
namespace {

using core::complain;
using core::Error;
using core::ProgramHeap;

// The CUDA call that follows reports a device that is missing or has faulted.
ProgramHeap* heap_for(const Unit& caller) noexcept {
    static std::atomic<bool> failed{false};
    try {
        return failed ? nullptr : &ProgramHeap::current(&caller);
    } catch (const Error& error) {
        if (error.kind == Error::kClosed || error.kind == Error::kKernel) return nullptr;
        if (!failed.exchange(true)) complain(std::string("kernels have no heap: ") + error.what());
    } catch (const std::bad_alloc&) {
    }
    return nullptr;
}

}  // namespace

void add(const Unit& unit) noexcept { ProgramHeap::add(unit); }
void remove(const Unit& unit) noexcept { ProgramHeap::remove(unit); }
void attach(const Unit& caller) noexcept { heap_for(caller); }

void before_launch(const Unit& caller) noexcept {
    if (ProgramHeap* heap = heap_for(caller)) heap->before_launch();
}

void after_wait() noexcept {
    ProgramHeap::for_each([](ProgramHeap& heap) { heap.report(); });
}

bool is_in_heap(const void* address) noexcept { return ProgramHeap::holding(u64(address)); }

Freed free_block(void* address) noexcept {
    ProgramHeap* heap = ProgramHeap::holding(u64(address));
    if (!heap) return Freed::kNotOurs;
    try {
        heap->context.device.synchronize_all();
        const heap::Block::Status was = heap->context.arena.free_if_live(u64(address));
        if (was == heap::Block::kLive) return Freed::kFreed;
        const std::string given = ": cudaFree was given " + core::in_hex(u64(address));
        complain(was == heap::Block::kFreed
                     ? "double-free" + given + ", which was already freed"
                     : "invalid-free" + given + ", which is not the start of a live block");
    } catch (const std::exception&) {
        heap->report();  // the device has faulted, or CUDA has shut down
    }
    return Freed::kRefused;
}

bool trim(const Unit& caller) noexcept {
    ProgramHeap* heap = ProgramHeap::on(caller.current_device());
    if (!heap) return false;
    const u64 before = heap->context.arena.pool.committed_bytes();
    heap->context.arena.pool.trim();
    return heap->context.arena.pool.committed_bytes() < before;
}

void reset(const Unit& caller) noexcept {
    if (ProgramHeap* heap = ProgramHeap::on(caller.current_device())) heap->reset();
    __atomic_store_n(&heap_size_limit(), 0, __ATOMIC_RELAXED);
}

unsigned long long& heap_size_limit() noexcept {
    static unsigned long long limit = 0;
    return limit;
}

HeapState heap_state() noexcept {
    static std::mutex mutex;
    static auto& texts = *new std::set<std::pair<std::string, std::string>>;
    ProgramHeap* heap = ProgramHeap::on(0);
    if (!heap) return {};
    const auto recorded = heap->context.device.recorded_fault();
    if (!recorded) return {heap->context.arena.base, nullptr, nullptr};
    const std::lock_guard lock(mutex);
    const auto& fault = *texts.insert(*recorded).first;
    return {heap->context.arena.base, fault.first.c_str(), fault.second.c_str()};
}

bool has_entry(u64 address) noexcept {
    ProgramHeap* heap = ProgramHeap::holding(address);
    return heap && heap->context.arena.pool.has_entry(
                       core::u32((address - heap->context.arena.base) >> heap::kSlabShift));
}

void for_each_block(void (*visit)(u64 address, u64 size)) noexcept {
    ProgramHeap* heap = ProgramHeap::on(0);
    if (!heap) return;
    try {
        for (const auto [address, size] : heap->context.arena.blocks(heap->nest.heap.owner)) {
            visit(address, size);
        }
    } catch (const std::exception&) {
        // After a fault, the heap's records mean nothing.
    }
}

}  // namespace cunest::program
