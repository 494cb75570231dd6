#pragma once

#include "../cunest_common.cuh"

namespace cub {

template <class T, int kWidth = 32, int = 0>
class WarpScan {
public:
    struct TempStorage : Uninitialized<NullType> {};

    WarpScan(TempStorage&) {}

    T Broadcast(T input, unsigned lane) { return lanes.from(lane, input); }

    void InclusiveSum(T input, T& output) { InclusiveScan(input, output, Sum()); }
    void InclusiveSum(T input, T& output, T& total) { InclusiveScan(input, output, Sum(), total); }
    void ExclusiveSum(T input, T& output) { ExclusiveScan(input, output, T{}, Sum()); }
    void ExclusiveSum(T input, T& output, T& total) {
        ExclusiveScan(input, output, T{}, Sum(), total);
    }

    template <class Op>
    void InclusiveScan(T input, T& output, Op op) {
        output = lanes.scan(input, op);
    }
    template <class Op>
    void InclusiveScan(T input, T& output, Op op, T& total) {
        InclusiveScan(input, output, op);
        total = Broadcast(output, kWidth - 1);
    }
    template <class Op>
    void InclusiveScan(T input, T& output, T initial, Op op) {
        output = op(initial, lanes.scan(input, op));
    }
    template <class Op>
    void InclusiveScan(T input, T& output, T initial, Op op, T& total) {
        InclusiveScan(input, output, op, total);
        output = op(initial, output);
    }

    // Without an initial value, the first lane's output means nothing.
    template <class Op>
    void ExclusiveScan(T input, T& output, Op op) {
        output = previous(lanes.scan(input, op));
    }
    template <class Op>
    void ExclusiveScan(T input, T& output, Op op, T& total) {
        InclusiveScan(input, output, op, total);
        output = previous(output);
    }
    template <class Op>
    void ExclusiveScan(T input, T& output, T initial, Op op) {
        ExclusiveScan(input, output, op);
        output = lanes.rank ? T(op(initial, output)) : initial;
    }
    template <class Op>
    void ExclusiveScan(T input, T& output, T initial, Op op, T& total) {
        ExclusiveScan(input, output, op, total);
        output = lanes.rank ? T(op(initial, output)) : initial;
    }

    template <class Op>
    void Scan(T input, T& inclusive, T& exclusive, Op op) {
        InclusiveScan(input, inclusive, op);
        exclusive = previous(inclusive);
    }
    template <class Op>
    void Scan(T input, T& inclusive, T& exclusive, T initial, Op op) {
        InclusiveScan(input, inclusive, initial, op);
        exclusive = previous(inclusive);
        if (lanes.rank == 0) exclusive = initial;
    }

private:
    T previous(const T& value) const { return lanes.from(lanes.rank - 1, value); }

    const cunest_detail::Lanes lanes = cunest_detail::Lanes::in_warp(kWidth);
};

}  // namespace cub
