#pragma once

#include "../cunest_common.cuh"

namespace cub {

// Only the first lane of a logical warp, or of a segment, gets the whole result.
template <class T, int kWidth = 32, int = 0>
class WarpReduce {
public:
    struct TempStorage : Uninitialized<NullType> {};

    WarpReduce(TempStorage&) {}

    template <class Op>
    T Reduce(T input, Op op, int valid = kWidth) {
        return lanes.reduce(input, op, valid);
    }
    template <int kItems, class Op>
    T Reduce(const T (&inputs)[kItems], Op op) {
        return Reduce(cunest_detail::fold(inputs, op), op);
    }

#define CUNEST_CUB_REDUCTION(Name)                                                    \
    T Name(T input, int valid = kWidth) { return Reduce(input, cub::Name(), valid); } \
    template <int kItems>                                                             \
    T Name(const T(&inputs)[kItems]) {                                                \
        return Reduce(inputs, cub::Name());                                           \
    }
    CUNEST_CUB_REDUCTION(Sum)
    CUNEST_CUB_REDUCTION(Min)
    CUNEST_CUB_REDUCTION(Max)
#undef CUNEST_CUB_REDUCTION

    template <class Flag, class Op>
    T HeadSegmentedReduce(T input, Flag head, Op op) {
        return to_tail(input, ballot(head) >> 1, op);
    }
    template <class Flag, class Op>
    T TailSegmentedReduce(T input, Flag tail, Op op) {
        return to_tail(input, ballot(tail), op);
    }
    template <class Flag>
    T HeadSegmentedSum(T input, Flag head) {
        return HeadSegmentedReduce(input, head, cub::Sum());
    }
    template <class Flag>
    T TailSegmentedSum(T input, Flag tail) {
        return TailSegmentedReduce(input, tail, cub::Sum());
    }

private:
    unsigned ballot(bool flag) const { return __ballot_sync(lanes.mask(), flag) >> lanes.first; }

    template <class Op>
    T to_tail(T input, unsigned tails, Op op) {
        const int distance = __ffs(tails >> lanes.rank);
        return lanes.reduce(input, op, distance ? lanes.rank + distance : kWidth);
    }

    const cunest_detail::Lanes lanes = cunest_detail::Lanes::in_warp(kWidth);
};

}  // namespace cub
