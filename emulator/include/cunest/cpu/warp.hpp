// Warp intrinsics. Each parks its lane in the executor until the others of its mask arrive.
#pragma once

#include "language.hpp"

namespace cunest::cpu {

inline unsigned lane_index() { return cunest_cpu_lane(); }

template <class T>
CUNEST_CPU_INLINE Word to_word(T value) {
    static_assert(sizeof(T) <= sizeof(Word), "warp intrinsics take at most 64 bits");
    Word word = 0;
    __builtin_memcpy(&word, &value, sizeof(T));
    return word;
}

template <class T>
inline T shuffle(unsigned mask, T value, unsigned source) {
    const Word word = cunest_cpu_warp(WarpOp::kShuffle, mask, to_word(value), source);
    __builtin_memcpy(&value, &word, sizeof(T));
    return value;
}

}  // namespace cunest::cpu

inline unsigned __activemask(const char* file = __builtin_FILE(),
                             unsigned line = __builtin_LINE()) {
    return cunest_cpu_active_mask(file, line);
}

inline void __syncwarp(unsigned mask = ~0u) {
    cunest_cpu_warp(cunest::cpu::WarpOp::kSync, mask, 0, 0);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
    return unsigned(cunest_cpu_warp(cunest::cpu::WarpOp::kBallot, mask, vote != 0, 0));
}

inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

inline int __uni_sync(unsigned mask, int vote) {
    const int any = __any_sync(mask, vote);
    return __all_sync(mask, vote) == any;
}

template <class T>
inline T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
    const unsigned lane = cunest_cpu_lane(), within = width - 1;
    return cunest::cpu::shuffle(mask, value, (lane & ~within) | (source & within));
}

template <class T>
inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
    const unsigned lane = cunest_cpu_lane();
    return cunest::cpu::shuffle(mask, value, delta <= lane % width ? lane - delta : lane);
}

template <class T>
inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
    const unsigned lane = cunest_cpu_lane();
    return cunest::cpu::shuffle(mask, value, delta < width - lane % width ? lane + delta : lane);
}

// A lane may read from an earlier group of `width` lanes, but not from a later one.
template <class T>
inline T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
    const unsigned lane = cunest_cpu_lane(), source = lane ^ (bits & 31);
    return cunest::cpu::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

template <class T>
inline unsigned __match_any_sync(unsigned mask, T value) {
    using namespace cunest::cpu;
    return unsigned(cunest_cpu_warp(WarpOp::kMatch, mask, to_word(value), 0));
}

template <class T>
inline unsigned __match_all_sync(unsigned mask, T value, int* same) {
    const unsigned present = __ballot_sync(mask, 1);
    *same = __match_any_sync(mask, value) == present;
    return *same ? mask : 0;
}

// The executor compares as signed 64-bit numbers, which hold every int and unsigned.
#define CUNEST_CPU_REDUCE(name, op, T)                                                 \
    inline T name(unsigned mask, T value) {                                            \
        return T(cunest_cpu_warp(cunest::cpu::WarpOp::op, mask, (long long)value, 0)); \
    }
CUNEST_CPU_REDUCE(__reduce_add_sync, kAdd, int)
CUNEST_CPU_REDUCE(__reduce_add_sync, kAdd, unsigned)
CUNEST_CPU_REDUCE(__reduce_min_sync, kMin, int)
CUNEST_CPU_REDUCE(__reduce_min_sync, kMin, unsigned)
CUNEST_CPU_REDUCE(__reduce_max_sync, kMax, int)
CUNEST_CPU_REDUCE(__reduce_max_sync, kMax, unsigned)
CUNEST_CPU_REDUCE(__reduce_and_sync, kAnd, unsigned)
CUNEST_CPU_REDUCE(__reduce_or_sync, kOr, unsigned)
CUNEST_CPU_REDUCE(__reduce_xor_sync, kXor, unsigned)
#undef CUNEST_CPU_REDUCE
