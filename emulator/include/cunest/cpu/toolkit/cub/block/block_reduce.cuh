#pragma once

#include "../warp/warp_reduce.cuh"

namespace cub {

enum BlockReduceAlgorithm {
    BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY,
    BLOCK_REDUCE_RAKING,
    BLOCK_REDUCE_WARP_REDUCTIONS,
    BLOCK_REDUCE_WARP_REDUCTIONS_NONDETERMINISTIC
};

// Only the first thread gets the whole result.
template <class T, int kDimX, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int kDimY = 1,
          int kDimZ = 1, int = 0>
class BlockReduce {
    static constexpr int kThreads = kDimX * kDimY * kDimZ, kWarps = (kThreads + 31) / 32;

    struct Storage {
        T of_warp[kWarps];
    };
    CUNEST_CUB_BLOCK(BlockReduce)

public:
    template <class Op>
    T Reduce(T input, Op op, int valid = kThreads) {
        const auto lanes = cunest_detail::Lanes::in_block(thread, kThreads);
        T total = lanes.reduce(input, op, valid - thread / 32 * 32);
        if (lanes.rank == 0) shared.of_warp[thread / 32] = total;
        __syncthreads();
        for (int warp = 1; thread == 0 && warp < kWarps && warp * 32 < valid; ++warp)
            total = op(total, shared.of_warp[warp]);
        return total;
    }

    template <int kItems, class Op>
    T Reduce(const T (&inputs)[kItems], Op op) {
        return Reduce(cunest_detail::fold(inputs, op), op);
    }

    T Sum(T input, int valid = kThreads) { return Reduce(input, cub::Sum(), valid); }
    template <int kItems>
    T Sum(const T (&inputs)[kItems]) {
        return Reduce(inputs, cub::Sum());
    }
};

}  // namespace cub
