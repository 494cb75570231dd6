#pragma once

#include "../warp/warp_scan.cuh"

namespace cub {

enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

// Each call takes one item or an array of them. An optional last argument is either a `T`, which
// gets the block's total, or a callback, which takes that total and gives what precedes the block.
template <class T, int kDimX, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int kDimY = 1, int kDimZ = 1,
          int = 0>
class BlockScan {
    static constexpr int kThreads = kDimX * kDimY * kDimZ, kWarps = (kThreads + 31) / 32;

    struct Storage {
        T of_warp[kWarps];
        T before_block;
    };
    CUNEST_CUB_BLOCK(BlockScan)

    // Tells the overloads that have an initial value from those that have an operator there.
    template <class Op>
    using IfOperator = std::enable_if_t<std::is_invocable_v<Op&, T&, T&>>;

public:
    template <class In, class Out, class... Last>
    void InclusiveSum(const In& in, Out& out, Last&... last) {
        InclusiveScan(in, out, Sum(), last...);
    }

    template <class In, class Out, class... Last>
    void ExclusiveSum(const In& in, Out& out, Last&... last) {
        ExclusiveScan(in, out, T{}, Sum(), last...);
    }

    template <class In, class Out, class Op, class = IfOperator<Op>, class... Last>
    void InclusiveScan(const In& in, Out& out, Op op, Last&... last) {
        scan<true>(in, out, Prefix(), op, last...);
    }

    template <class In, class Out, class Op, class = IfOperator<Op>, class... Last>
    void InclusiveScan(const In& in, Out& out, T initial, Op op, Last&... last) {
        scan<true>(in, out, Prefix(initial), op, last...);
    }

    // Without a callback, the block's first output means nothing.
    template <class In, class Out, class Op, class = IfOperator<Op>, class... Last>
    void ExclusiveScan(const In& in, Out& out, Op op, Last&... last) {
        scan<false>(in, out, Prefix(), op, last...);
    }

    template <class In, class Out, class Op, class = IfOperator<Op>, class... Last>
    void ExclusiveScan(const In& in, Out& out, T initial, Op op, Last&... last) {
        scan<false>(in, out, Prefix(initial), op, last...);
    }

private:
    // The reduction of no items or more. An operator need not have an identity.
    struct Prefix {
        T value;
        bool empty;

        Prefix() : value(), empty(true) {}
        explicit Prefix(const T& value) : value(value), empty(false) {}

        template <class Op>
        void add(const T& next, Op op) {
            value = std::exchange(empty, false) ? next : T(op(value, next));
        }
    };

    template <bool kInclusive, class Op, class... Last>
    void scan(T in, T& out, Prefix prefix, Op op, Last&... last) {
        const T items[] = {in};
        scan<kInclusive>(items, reinterpret_cast<T(&)[1]>(out), prefix, op, last...);
    }

    template <bool kInclusive, int kItems, class Op, class... Last>
    void scan(const T (&in)[kItems], T (&out)[kItems], Prefix prefix, Op op, Last&... last) {
        const auto lanes = cunest_detail::Lanes::in_block(thread, kThreads);
        const T in_warp = lanes.scan(cunest_detail::fold(in, op), op);
        const T before_lane = lanes.from(lanes.rank - 1, in_warp);
        if (lanes.rank == lanes.count - 1) shared.of_warp[thread / 32] = in_warp;
        __syncthreads();
        (use_total(last, prefix, op), ...);
        for (int warp = 0; warp < thread / 32; ++warp) prefix.add(shared.of_warp[warp], op);
        if (lanes.rank) prefix.add(before_lane, op);
        for (int i = 0; i < kItems; ++i) {
            const T before = prefix.value;
            prefix.add(in[i], op);
            out[i] = kInclusive ? prefix.value : before;
        }
    }

    template <class Op>
    void use_total(T& total, Prefix&, Op op) {
        total = cunest_detail::fold(shared.of_warp, op);
    }

    // The whole first warp calls it, and the answer of its first lane counts.
    template <class Callback, class Op>
    void use_total(Callback& callback, Prefix& prefix, Op op) {
        if (thread < 32) {
            const T before = callback(cunest_detail::fold(shared.of_warp, op));
            if (thread == 0) shared.before_block = before;
        }
        __syncthreads();
        prefix = Prefix(shared.before_block);
    }
};

}  // namespace cub
