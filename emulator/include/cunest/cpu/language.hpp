// CUDA's qualifiers, built-in variables, barriers and fences.
#pragma once

#include <time.h>

#include "abi.hpp"
#include "vectors.hpp"

// compile/cpu/rewrite.py finds the `cunest_` markers after preprocessing. `retain` keeps device
// code and data when the linker drops host code, and tells their variables apart.
#define __global__ cunest_global_marker
#define __launch_bounds__(...) cunest_bounds_marker(__VA_ARGS__)
#define __shared__ thread_local __attribute__((retain, cunest_shared_marker))
#define __device__ __attribute__((retain))
#define __constant__ __attribute__((retain, used))
#define __managed__ __attribute__((retain, used, section(".cunest_managed")))
#define __host__
#define __grid_constant__
#define __maxnreg__(n)
#define __forceinline__ inline
#define __inline_hint__
// Empty, because the standard library writes __attribute__((__noinline__)).
#define __noinline__
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_align__(n) __attribute__((aligned(n)))
#define __builtin_assume(condition) ((void)0)

#define CUNEST_CPU_INLINE inline __attribute__((always_inline))

#pragma GCC visibility push(hidden)
inline __thread uint3 threadIdx;
inline __thread uint3 blockIdx;
inline __thread dim3 blockDim;
inline __thread dim3 gridDim;
inline __thread int cunest_heap_depth;
#pragma GCC visibility pop
constexpr int warpSize = 32;

namespace cunest::cpu {

// The compiler gives no hook to an access that it can see is within a variable.
template <class T>
T& hide(T& variable) {
    T* p = __builtin_addressof(variable);
    asm("" : "+r"(p));
    return *p;
}

// Made just before a store to volatile memory, and destroyed after it. So a warp's lanes all read,
// and then all write, as code that has no __syncwarp expects.
struct InStep {
    InStep() { cunest_cpu_converge(); }
    ~InStep() { cunest_cpu_converge(); }
};

CUNEST_CPU_INLINE void hold_compiler() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }

// A block's threads share one OS thread, so within a block only the compiler can reorder.
CUNEST_CPU_INLINE void fence(Scope scope) {
#ifdef CUNEST_CPU_HOOKS
    cunest_cpu_fence(scope);
#endif
    scope == Scope::kBlock ? hold_compiler() : __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

CUNEST_CPU_INLINE void share_with_host() {
#ifdef CUNEST_CPU_HOOKS
    cunest_cpu_system_atomic();
#endif
}

// A checked build's hooks would take an atomic for a plain access, so it gets one of its own.
#ifdef CUNEST_CPU_HOOKS
#define CUNEST_CPU_UNWATCHED __attribute__((no_sanitize("kernel-address", "undefined")))
#define CUNEST_CPU_ATOMIC(p, reads, writes, ...)              \
    (cunest_cpu_check_atomic(p, sizeof(*(p)), reads, writes), \
     [&]() CUNEST_CPU_UNWATCHED { return __VA_ARGS__; }())
#else
#define CUNEST_CPU_UNWATCHED
#define CUNEST_CPU_ATOMIC(p, reads, writes, ...) (__VA_ARGS__)
#endif

}  // namespace cunest::cpu

inline void __syncthreads(unsigned line = __builtin_LINE()) { cunest_cpu_barrier(false, line); }
inline int __syncthreads_count(int vote, unsigned line = __builtin_LINE()) {
    return int(cunest_cpu_barrier(vote != 0, line).agreed);
}
inline int __syncthreads_or(int vote, unsigned line = __builtin_LINE()) {
    return __syncthreads_count(vote, line) != 0;
}
inline int __syncthreads_and(int vote, unsigned line = __builtin_LINE()) {
    return !__syncthreads_or(!vote, line);
}

CUNEST_CPU_INLINE void __threadfence_block() { cunest::cpu::fence(cunest::cpu::Scope::kBlock); }
CUNEST_CPU_INLINE void __threadfence() { cunest::cpu::fence(cunest::cpu::Scope::kDevice); }
CUNEST_CPU_INLINE void __threadfence_system() { cunest::cpu::fence(cunest::cpu::Scope::kSystem); }

inline void __nanosleep(unsigned) { cunest_cpu_yield(); }
[[noreturn]] CUNEST_CPU_INLINE void __trap() { cunest_cpu_trap(); }
[[noreturn]] CUNEST_CPU_INLINE void __brkpt() { cunest_cpu_trap(); }

// Counts nanoseconds, as a 1 GHz device would count cycles.
inline long long clock64() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}

// Cache hints mean nothing here.
#define CUNEST_CPU_LOAD(name)              \
    template <class T>                     \
    CUNEST_CPU_INLINE T name(const T* p) { \
        return *p;                         \
    }
#define CUNEST_CPU_STORE(name)                          \
    template <class T, class U>                         \
    CUNEST_CPU_INLINE void name(T* p, const U& value) { \
        *p = value;                                     \
    }
// clang-format off
CUNEST_CPU_LOAD(__ldg) CUNEST_CPU_LOAD(__ldca) CUNEST_CPU_LOAD(__ldcs) CUNEST_CPU_LOAD(__ldlu)
CUNEST_CPU_STORE(__stwb) CUNEST_CPU_STORE(__stcg) CUNEST_CPU_STORE(__stcs) CUNEST_CPU_STORE(__stwt)
#undef CUNEST_CPU_LOAD
#undef CUNEST_CPU_STORE

// These two read what other blocks wrote, so the compiler must not reuse an earlier load. The second
// is as a volatile read, with which a kernel may poll.
template <class T> CUNEST_CPU_INLINE T __ldcg(const T* p) { cunest::cpu::hold_compiler(); return *p; }
template <class T> CUNEST_CPU_INLINE T __ldcv(const T* p) { cunest_cpu_poll(); return *p; }
// clang-format on
