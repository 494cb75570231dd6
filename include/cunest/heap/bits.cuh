// Arithmetic on 64-bit words of a bitmap.
#pragma once

#include "platform.cuh"

namespace cunest::heap {

constexpr u32 kNone = ~0u;

CUNEST_HOT u32 least(u32 a, u32 b) { return a < b ? a : b; }
CUNEST_HOT u32 lowest_bit(u64 word) { return __ffsll(word) - 1; }
CUNEST_HOT u32 power_of_two_from(u32 n) { return n <= 1 ? 1 : 2u << (31 - __clz(n - 1)); }

// `count` is from 1 to 64 - `from`.
CUNEST_HOT u64 bit_range(u32 from, u32 count) { return ~0ull >> (64 - count) << from; }

// How many set bits follow each other, upwards from bit `from`.
CUNEST_HOT u32 run_at(u64 word, u32 from) { return least(lowest_bit(~(word >> from)), 64); }

// The bits at which a run of `length` set bits starts. `length` is from 1 to 64.
CUNEST_HOT u64 run_starts(u64 word, u32 length) {
    for (u32 known = 1; known < length;) {
        const u32 step = least(known, length - known);
        word &= word >> step;
        known += step;
    }
    return word;
}

// The set bit that has `skip` others below it. The word must have that many.
CUNEST_HOT u32 nth_bit(u64 word, u32 skip) {
    u32 half = u32(word), position = 0;
    if (skip >= u32(__popc(half))) {
        skip -= __popc(half);
        half = u32(word >> 32);
        position = 32;
    }
    for (u32 width = 16; width; width /= 2) {
        const u32 below = __popc(half & ((1u << width) - 1));
        if (skip >= below) {
            skip -= below;
            half >>= width;
            position += width;
        }
    }
    return position;
}

// One of the lowest `choices` set bits of a word that is not 0, each as likely as the others.
CUNEST_HOT u32 any_bit(u64 word, u32 choices = 64) {
    return nth_bit(word, __umulhi(noise(), least(__popcll(word), choices)));
}

}  // namespace cunest::heap
