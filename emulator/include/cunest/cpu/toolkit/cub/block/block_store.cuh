#pragma once

#include "cunest_tile.cuh"

namespace cub {

enum BlockStoreAlgorithm {
    BLOCK_STORE_DIRECT,
    BLOCK_STORE_STRIPED,
    BLOCK_STORE_VECTORIZE,
    BLOCK_STORE_TRANSPOSE,
    BLOCK_STORE_WARP_TRANSPOSE,
    BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED
};

CUNEST_CUB_DIRECT(Store, store)

template <class T, int kDimX, int kItems, BlockStoreAlgorithm kHow = BLOCK_STORE_DIRECT,
          int kDimY = 1, int kDimZ = 1, int = 0>
class BlockStore {
    static constexpr int kThreads = kDimX * kDimY * kDimZ;
    using Exchange = BlockExchange<T, kDimX, kItems, kHow == BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED,
                                   kDimY, kDimZ>;
    using Storage =
        std::conditional_t<kHow >= BLOCK_STORE_TRANSPOSE, typename Exchange::TempStorage, NullType>;
    CUNEST_CUB_BLOCK(BlockStore)

public:
    // `guard` may be the number of valid items.
    template <class Iterator, class... Guard>
    void Store(Iterator tile, T (&items)[kItems], Guard... guard) {
        if constexpr (kHow == BLOCK_STORE_TRANSPOSE) {
            Exchange(shared).BlockedToStriped(items);
        } else if constexpr (kHow > BLOCK_STORE_TRANSPOSE) {
            Exchange(shared).BlockedToWarpStriped(items);
        }
        cunest_detail::store<cunest_detail::layout_in_memory(kHow)>(thread, kThreads, tile, items,
                                                                    guard...);
    }
};

}  // namespace cub
