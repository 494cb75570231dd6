#pragma once

#include "cunest_tile.cuh"

namespace cub {

enum BlockLoadAlgorithm {
    BLOCK_LOAD_DIRECT,
    BLOCK_LOAD_STRIPED,
    BLOCK_LOAD_VECTORIZE,
    BLOCK_LOAD_TRANSPOSE,
    BLOCK_LOAD_WARP_TRANSPOSE,
    BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED
};

CUNEST_CUB_DIRECT(Load, load)

template <class T, int kDimX, int kItems, BlockLoadAlgorithm kHow = BLOCK_LOAD_DIRECT,
          int kDimY = 1, int kDimZ = 1, int = 0>
class BlockLoad {
    static constexpr int kThreads = kDimX * kDimY * kDimZ;
    using Exchange =
        BlockExchange<T, kDimX, kItems, kHow == BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED, kDimY, kDimZ>;
    using Storage =
        std::conditional_t<kHow >= BLOCK_LOAD_TRANSPOSE, typename Exchange::TempStorage, NullType>;
    CUNEST_CUB_BLOCK(BlockLoad)

public:
    // `guard` may be the number of valid items, and then a value for the others.
    template <class Iterator, class... Guard>
    void Load(Iterator tile, T (&items)[kItems], Guard... guard) {
        cunest_detail::load<cunest_detail::layout_in_memory(kHow)>(thread, kThreads, tile, items,
                                                                   guard...);
        if constexpr (kHow == BLOCK_LOAD_TRANSPOSE) {
            Exchange(shared).StripedToBlocked(items);
        } else if constexpr (kHow > BLOCK_LOAD_TRANSPOSE) {
            Exchange(shared).WarpStripedToBlocked(items);
        }
    }
};

}  // namespace cub
