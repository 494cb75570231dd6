// The start of every module on the CPU: CUDA's language, and what the heap needs of the executor.
#pragma once

#include "cuda.hpp"

namespace cunest::cpu {

inline unsigned worker_index() { return cunest_cpu_worker(); }

#ifdef CUNEST_CHECKED
constexpr bool kChecked = true;
#else
constexpr bool kChecked = false;
#endif

// While one lives, its thread's accesses are the heap's own and are not checked. Nor is the thread
// interrupted, which would leave the heap half changed.
struct Unchecked {
    CUNEST_CPU_INLINE Unchecked() {
        probe_stack<8192>();
        ++cunest_heap_depth;
        hold_compiler();
    }
    CUNEST_CPU_INLINE ~Unchecked() {
        hold_compiler();
        if (--cunest_heap_depth == kEndsAfterHeap) cunest_cpu_abandon_thread();
    }
    Unchecked(const Unchecked&) = delete;
};

CUNEST_CPU_INLINE void on_allocate(const void* block, Word bytes) {
    if (kChecked) cunest_cpu_allocated(block, bytes);
}

CUNEST_CPU_INLINE void on_free(const void* block) {
    if (kChecked) cunest_cpu_freed(block);
}

// The operands of a launch in a module's host code, which is compiled and never run.
void launch_shape(dim3 grid, dim3 block, size_t shared = 0, cudaStream_t stream = nullptr);

}  // namespace cunest::cpu
