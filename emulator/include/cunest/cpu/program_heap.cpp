// Linked into a program that has cunest's heap, on the CPU. It is the one unit of all its files.
#define CUNEST_FIRST_UNIT
#include "hosted.hpp"
#include "program_start.hpp"

#define CUNEST_SERVICE static
#include <cunest/heap/service.cuh>

cunest::heap::ModuleContext cunest_context;

namespace cunest::program {
namespace {

// A function as a kernel: see program.hpp.
template <auto kBody>
struct AsKernel;

template <class... P, void (*kBody)(P...)>
struct AsKernel<kBody> {
    static void stub(P... values) {
        cpu::Stub<void(P...)>::launch("of cunest's", kBody, cpu::Caller<void(P...)>::entry(),
                                      values...);
    }
};

const void* service(const char* name) {
#define CUNEST_FIND(kernel) \
    if (!strcmp(name, #kernel)) return reinterpret_cast<const void*>(AsKernel<heap::kernel>::stub);
    CUNEST_FIND(count_blocks)
    CUNEST_FIND(list_blocks)
    CUNEST_FIND(free_if_live)
    CUNEST_FIND(stock_slabs)
    CUNEST_FIND(drain_cursors)
    return nullptr;
}

constexpr Unit this_unit{[] { return 0; }, [](int) -> void* { return &cunest_context; },
                         [](int, const void* kernel) { return kernel; }, service,
                         &cunest_cpu_runtime};

// Ahead of the program's own constructors.
__attribute__((constructor(101))) void add_this_unit() { add(this_unit); }

}  // namespace
}  // namespace cunest::program

#include <cunest/program/wrappers.hpp>

const cunest::cpu::HostedHeap cunest_hosted_heap{cunest::cpu::kChecked,
                                                 cunest_aligned,
                                                 cunest_new,
                                                 cunest_calloc,
                                                 cunest_realloc,
                                                 cunest_free,
                                                 cunest::program::heap_state,
                                                 cunest::program::has_entry,
                                                 cunest::program::for_each_block};
