// Between the emulator's CUDA runtime and a program that has cunest's heap in place of CUDA's.
#pragma once

#include <cunest/program/abi.hpp>

#include "abi.hpp"

namespace cunest::cpu {

struct HostedHeap {
    bool checked;  // by `cunest check`; otherwise the program runs at full speed
    // For kernels. `allocate_or_fault` is plain `new`.
    void* (*allocate)(unsigned long bytes, unsigned long align);
    void* (*allocate_or_fault)(unsigned long bytes, unsigned long align);
    void* (*allocate_zeroed)(unsigned long count, unsigned long bytes);
    void* (*reallocate)(void* p, unsigned long bytes);
    void (*release)(void* p);
    decltype(&cunest::program::heap_state) state;
    decltype(&cunest::program::has_entry) has_entry;
    decltype(&cunest::program::for_each_block) for_each_block;
};

}  // namespace cunest::cpu

#pragma GCC visibility push(default)
extern "C" {
// In cpu/program_heap.cpp, which only such a program has.
__attribute__((weak)) extern const cunest::cpu::HostedHeap cunest_hosted_heap;
extern const cunest::program::CpuRuntime cunest_cpu_runtime;
}
#pragma GCC visibility pop
