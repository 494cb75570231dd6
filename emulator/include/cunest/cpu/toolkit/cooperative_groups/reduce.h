#pragma once

#include "../cooperative_groups.h"

namespace cooperative_groups {

#define CUNEST_CPU_OPERATOR(name, result)                           \
    template <class Value>                                          \
    struct name {                                                   \
        Value operator()(Value a, Value b) const { return result; } \
    };
CUNEST_CPU_OPERATOR(plus, a + b)
CUNEST_CPU_OPERATOR(less, b < a ? b : a)
CUNEST_CPU_OPERATOR(greater, a < b ? b : a)
CUNEST_CPU_OPERATOR(bit_and, a& b)
CUNEST_CPU_OPERATOR(bit_or, a | b)
CUNEST_CPU_OPERATOR(bit_xor, a ^ b)
#undef CUNEST_CPU_OPERATOR

template <class Value, class Combine>
Value reduce(const coalesced_group& group, Value value, Combine combine) {
    // A block's last tile may have fewer threads than its size.
    const unsigned present = __popc(group.ballot(1));
    for (unsigned step = 1; step < present; step *= 2) {
        const Value other = group.shfl_down(value, step);
        if (group.thread_rank() + step < present) value = combine(value, other);
    }
    return group.shfl(value, 0);
}

// Each warp reduces itself, and then the results of all the tile's warps.
template <unsigned kSize, class Value, class Combine>
Value reduce(const wide_tile<kSize>& tile, Value value, Combine combine) {
    const unsigned warps = kSize / 32;
    value = reduce(coalesced_group(~0u), value, combine);
    value = tile.from_warp(value, tile.thread_rank() % warps);
    return reduce(coalesced_group::tile_of(thread_block(), warps), value, combine);
}

}  // namespace cooperative_groups
