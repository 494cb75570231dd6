// A thread's place in its launch, shared memory and atomics.
#pragma once

#include "values.cuh"

namespace cunest::python {

using detail::Threads;

__device__ inline Int rank_in_block() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

__device__ inline Int block_size() { return blockDim.x * blockDim.y * blockDim.z; }

__device__ inline Int index() {
    const u64 block = (u64(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const Int result = Int(block * block_size() + rank_in_block());
#ifndef CUNEST_CPU
    __builtin_assume(result >= 0);
#endif
    return result;
}

// Whether this thread runs the body. A kernel that has no use for its index need not work it out,
// unless `forall` launched it.
template <bool kUsesIndex>
__device__ bool runs(Threads threads) {
    if (!kUsesIndex && Int(threads.count) < 0 && threads.container == 0) return true;
    const void* container = reinterpret_cast<const void*>(threads.container);
    return u64(index()) <
           (container ? detail::covered_length(container, u32(threads.kind)) : threads.count);
}

// By all of a block's threads, before any of them runs the body.
template <class T, size_t kLength>
__device__ span<T> zeroed(T (&items)[kLength]) {
    for (size_t i = rank_in_block(); i < kLength; i += block_size()) items[i] = T();
    __syncthreads();
    return {items, kLength};
}

template <size_t kBytes>
struct Word {
    using Is = u32;
};
template <>
struct Word<8> {
    using Is = u64;
};

template <class To, class From>
__device__ To same_bits(From value) {
    To bits;
    return memcpy(&bits, &value, sizeof bits), bits;
}

// A thread's own variable needs no atomic, and a GPU has none for it.
template <class T>
__device__ bool is_own([[maybe_unused]] T& place) {
#ifdef CUNEST_CPU
    return false;
#else
    return __isLocal(detail::untyped_address(&place));
#endif
}

// Replaces a number of 4 or 8 bytes with `change(old)`, and returns the old one.
template <class T, class Change>
__device__ T update(T& place, Change change) {
    using Bits = typename Word<sizeof(T)>::Is;
    for (Bits seen = *reinterpret_cast<volatile Bits*>(&place);;) {
        const T old = same_bits<T>(seen);
        const Bits wanted = same_bits<Bits>(T(change(old))), expected = seen;
        if (is_own(place)) return place = same_bits<T>(wanted), old;
        if ((seen = atomicCAS(reinterpret_cast<Bits*>(&place), expected, wanted)) == expected)
            return old;
    }
}

template <class T>
__device__ T atomic_add(T& place, T value) {
    using Bits = typename Word<sizeof(T)>::Is;
    if constexpr (kIsFloat<T>) {
        return is_own(place) ? update(place, [&](T old) { return old + value; })
                             : atomicAdd(&place, value);
    } else {
        if (is_own(place)) return update(place, [&](T old) { return Bits(old) + Bits(value); });
        return T(atomicAdd(reinterpret_cast<Bits*>(&place), Bits(value)));
    }
}

// The same with no result. In a kernel that has a fence, as `raise` does, the assembler would still
// have the old value sent back.
template <class T>
__device__ void reduce_add(T& place, T value) {
#ifndef CUNEST_CPU
    if (__isGlobal(detail::untyped_address(&place))) {
#define CUNEST_REDUCE(type, R, given) \
    asm volatile("red.global.add." type " [%0], %1;" ::"l"(&place), R(given) : "memory")
        if constexpr (kIsFloat<T> && sizeof(T) == 4) CUNEST_REDUCE("f32", "f", float(value));
        if constexpr (kIsFloat<T> && sizeof(T) == 8) CUNEST_REDUCE("f64", "d", double(value));
        if constexpr (!kIsFloat<T> && sizeof(T) == 4) CUNEST_REDUCE("u32", "r", u32(value));
        if constexpr (!kIsFloat<T> && sizeof(T) == 8) CUNEST_REDUCE("u64", "l", u64(value));
#undef CUNEST_REDUCE
        return;
    }
#endif
    atomic_add(place, value);
}

template <class T>
__device__ T atomic_min(T& place, T value) {
    if constexpr (!kIsFloat<T>) {
        if (!is_own(place)) return atomicMin(&place, value);
    }
    return update(place, [&](T old) { return value < old ? value : old; });
}

template <class T>
__device__ T atomic_max(T& place, T value) {
    if constexpr (!kIsFloat<T>) {
        if (!is_own(place)) return atomicMax(&place, value);
    }
    return update(place, [&](T old) { return value > old ? value : old; });
}

template <class T>
__device__ T atomic_exchange(T& place, T value) {
    using Bits = typename Word<sizeof(T)>::Is;
    if (is_own(place)) return update(place, [&](T) { return value; });
    return same_bits<T>(atomicExch(reinterpret_cast<Bits*>(&place), same_bits<Bits>(value)));
}

template <class T>
__device__ T atomic_cas(T& place, T expected, T value) {
    return update(place, [&](T old) { return old == expected ? value : old; });
}

}  // namespace cunest::python
