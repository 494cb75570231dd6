// All that the heap needs of the processor: nearly all that differs between the GPU and the CPU.
//
// Loads, stores and atomics here are relaxed and reach the whole device. An access that depends on
// the result of an earlier one cannot start before that result is back, and the heap relies on
// this. Where there is no such dependency, it fences and says why.
#pragma once

#include "format.hpp"

#ifdef CUNEST_CPU
#include <time.h>
#define CUNEST_HOT inline
#define CUNEST_COLD __attribute__((noinline)) inline
#define CUNEST_MAY_ALIAS __attribute__((may_alias))
#define CUNEST_ROLLED
#else
#define CUNEST_HOT __device__ __forceinline__
#define CUNEST_COLD __device__ __noinline__ inline
#define CUNEST_MAY_ALIAS
#define CUNEST_ROLLED _Pragma("unroll 1")
#endif

namespace cunest::heap {

#ifdef CUNEST_CPU

using cpu::on_allocate;
using cpu::on_free;
using cpu::Unchecked;

#define CUNEST_ATOMIC(name, builtin, T)                                                  \
    CUNEST_HOT T name(T* at, T value) {                                                  \
        return CUNEST_CPU_ATOMIC(at, false, true, builtin(at, value, __ATOMIC_SEQ_CST)); \
    }
#define CUNEST_ATOMICS(T)                                                                  \
    CUNEST_ATOMIC(fetch_add, __atomic_fetch_add, T)                                        \
    CUNEST_ATOMIC(fetch_and, __atomic_fetch_and, T)                                        \
    CUNEST_ATOMIC(fetch_or, __atomic_fetch_or, T)                                          \
    CUNEST_ATOMIC(fetch_or_release, __atomic_fetch_or, T)                                  \
    CUNEST_HOT T load(const T* at) {                                                       \
        return CUNEST_CPU_ATOMIC(at, true, false, __atomic_load_n(at, __ATOMIC_SEQ_CST));  \
    }                                                                                      \
    CUNEST_HOT void store(T* at, T value) {                                                \
        CUNEST_CPU_ATOMIC(at, false, true, __atomic_store_n(at, value, __ATOMIC_RELEASE)); \
    }                                                                                      \
    CUNEST_HOT T compare_swap(T* at, T expected, T value) {                                \
        return CUNEST_CPU_ATOMIC(at, false, true,                                          \
                                 __sync_val_compare_and_swap(at, expected, value));        \
    }
CUNEST_ATOMICS(u32)
CUNEST_ATOMICS(u64)

CUNEST_HOT u64 load_acquire(const u64* at) { return load(at); }
CUNEST_HOT void fence() { __threadfence(); }
CUNEST_HOT u32 lane() { return cpu::lane_index(); }
CUNEST_HOT u32 processor() { return cpu::worker_index(); }
CUNEST_HOT u32 dynamic_shared_bytes() { return cunest_cpu_padded_shared(); }
CUNEST_HOT u32 launch_number() { return 0; }

CUNEST_HOT u64 nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return u64(now.tv_sec) * 1000000000 + now.tv_nsec;
}

CUNEST_HOT u32 entropy() {
    static __thread u32 calls;
    return ++calls + (processor() << 20);
}

CUNEST_HOT u32 afresh(u32 value) { return value; }
CUNEST_HOT char* add_afresh(char* base, u64 offset) { return base + offset; }
CUNEST_HOT void prefetch(const void*) {}

template <class T>
CUNEST_HOT T load_cached(const T* at) {
    return CUNEST_CPU_ATOMIC(at, true, false, __atomic_load_n(at, __ATOMIC_RELAXED));
}

template <class T>
CUNEST_HOT T load_volatile(const T* at) {
    return CUNEST_CPU_ATOMIC(at, true, false, T(*static_cast<const volatile T*>(at)));
}

// The rounds of polling after which a thread gives up. Here the thread that it waits for may have
// been descheduled, so they are many.
constexpr u32 kPatience = 1 << 16;

#else

struct Unchecked {
    CUNEST_HOT Unchecked() {}
};
CUNEST_HOT void on_allocate(void*, u64) {}
CUNEST_HOT void on_free(void*) {}

#define CUNEST_ATOMIC(name, op, T, R)                                                          \
    CUNEST_HOT T name(T* at, T value) {                                                        \
        T old;                                                                                 \
        asm volatile("atom." op " %0, [%1], %2;" : "=" R(old) : "l"(at), R(value) : "memory"); \
        return old;                                                                            \
    }
#define CUNEST_ATOMICS(T, N, R)                                                                \
    CUNEST_ATOMIC(fetch_add, "relaxed.gpu.global.add.u" N, T, R)                               \
    CUNEST_ATOMIC(fetch_and, "relaxed.gpu.global.and.b" N, T, R)                               \
    CUNEST_ATOMIC(fetch_or, "relaxed.gpu.global.or.b" N, T, R)                                 \
    CUNEST_ATOMIC(fetch_or_release, "release.gpu.global.or.b" N, T, R)                         \
    CUNEST_HOT T load(const T* at) {                                                           \
        T value;                                                                               \
        asm volatile("ld.relaxed.gpu.global.b" N " %0, [%1];"                                  \
                     : "=" R(value)                                                            \
                     : "l"(at)                                                                 \
                     : "memory");                                                              \
        return value;                                                                          \
    }                                                                                          \
    CUNEST_HOT void store(T* at, T value) {                                                    \
        asm volatile("st.relaxed.gpu.global.b" N " [%0], %1;" ::"l"(at), R(value) : "memory"); \
    }                                                                                          \
    CUNEST_HOT T compare_swap(T* at, T expected, T value) {                                    \
        T old;                                                                                 \
        asm volatile("atom.relaxed.gpu.global.cas.b" N " %0, [%1], %2, %3;"                    \
                     : "=" R(old)                                                              \
                     : "l"(at), R(expected), R(value)                                          \
                     : "memory");                                                              \
        return old;                                                                            \
    }
CUNEST_ATOMICS(u32, "32", "r")
CUNEST_ATOMICS(u64, "64", "l")

// Later plain loads see what was written before the fence that preceded this value's store.
CUNEST_HOT u64 load_acquire(const u64* at) {
    u64 value;
    asm volatile("ld.acquire.gpu.global.b64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
    return value;
}

CUNEST_HOT void fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

#define CUNEST_REGISTER(name, special)                            \
    CUNEST_HOT u32 name() {                                       \
        u32 value;                                                \
        asm volatile("mov.u32 %0, %%" special ";" : "=r"(value)); \
        return value;                                             \
    }
CUNEST_REGISTER(lane, "laneid")
CUNEST_REGISTER(processor, "smid")
CUNEST_REGISTER(launch_number, "gridid")
CUNEST_REGISTER(cycles, "clock")
CUNEST_REGISTER(dynamic_shared_bytes, "dynamic_smem_size")
#undef CUNEST_REGISTER

CUNEST_HOT u64 nanoseconds() {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

CUNEST_HOT u32 entropy() { return cycles() + (processor() << 24) + (lane() << 19); }

// A kernel gets as many registers as its most demanding path needs, slow ones included, and that
// limits how many threads run at once. These two keep the compiler from working addresses out ahead
// of a loop and holding them all. For the same reason slow paths are rolled up and call no
// functions.
CUNEST_HOT u32 afresh(u32 value) {
    asm volatile("" : "+r"(value));
    return value;
}

CUNEST_HOT char* add_afresh(char* base, u64 offset) {
    asm volatile("add.u64 %0, %0, %1;" : "+l"(base) : "l"(offset));
    __builtin_assume(__isGlobal(base));
    return base;
}

CUNEST_HOT void prefetch(const void* at) { asm volatile("prefetch.global.L1 [%0];" ::"l"(at)); }

// Quicker than `load`, for a word of which any earlier value will do.
template <class T>
CUNEST_HOT T load_cached(const T* at) {
    return *at;
}

// For a word that other threads change, where the address may be of any memory.
template <class T>
CUNEST_HOT T load_volatile(const T* at) {
    return *static_cast<const volatile T*>(at);
}

constexpr u32 kPatience = 192;

#endif

#undef CUNEST_ATOMIC
#undef CUNEST_ATOMICS

CUNEST_HOT u32 block_rank() {
    return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}
CUNEST_HOT u32 grid_blocks() { return gridDim.x * gridDim.y * gridDim.z; }
CUNEST_HOT u32 block_threads() { return blockDim.x * blockDim.y * blockDim.z; }
CUNEST_HOT u64 grid_threads() { return u64(grid_blocks()) * block_threads(); }

// A launch that fills much of a GPU may spend some memory on speed.
CUNEST_HOT bool is_wide_launch() { return grid_threads() >= 1 << 16; }

// 32 bits that differ between threads and between calls, to spread contenders.
CUNEST_HOT u32 noise() {
    u32 x = entropy() * 0x9e3779b1u;
    return (x ^ x >> 15) * 0x85ebca6bu;
}

// One round of a polling loop. Later rounds sleep longer, up to about 8 µs.
CUNEST_HOT void pause(u32 round = 0) {
    __nanosleep(round < 8 ? 100 : round < 64 ? round * 32 : 8192);
}

// Pinned host memory.
template <class T>
CUNEST_HOT T load_host(const T* at) {
    return *static_cast<const volatile T*>(at);
}

template <class T>
CUNEST_HOT void store_host(T* at, T value) {
    *static_cast<volatile T*>(at) = value;
}

// For an `__activemask()` that is still used after a branch. The assembler takes such a mask to be
// the same in all lanes that run together, and checks only one lane's. But once lanes have slept,
// the end of a branch can bring together lanes that came in with different masks, and the others
// would skip their wait. Adding a lane's own bit changes nothing, and makes it check each lane's.
CUNEST_HOT u32 per_lane(u32 mask) { return mask | 1u << lane(); }

// The lanes of `mask` that gave the same key. One of them acts for all, with one atomic.
struct Group {
    u32 lanes;

    CUNEST_HOT Group(u32 mask, u32 key) : lanes(__match_any_sync(mask, key)) {}
    // The lanes that are here, and name the same object.
    CUNEST_HOT static Group of(const void* object) {
        return Group(__match_any_sync(__activemask(), reinterpret_cast<u64>(object)));
    }
    CUNEST_HOT explicit Group(u32 lanes) : lanes(lanes) {}
    CUNEST_HOT u32 size() const { return __popc(lanes); }
    CUNEST_HOT u32 rank() const { return __popc(lanes & ((1u << lane()) - 1)); }
    CUNEST_HOT u32 leader() const { return __ffs(lanes) - 1; }
};

}  // namespace cunest::heap
