#pragma once

#include "../cunest_common.cuh"

namespace cub {

template <class T, int kDimX, int kItems, bool kTimeSlicing = false, int kDimY = 1, int kDimZ = 1,
          int = 0>
class BlockExchange {
    using Layout = cunest_detail::Layout;
    static constexpr int kThreads = kDimX * kDimY * kDimZ;

    struct Storage {
        T tile[kThreads * kItems];
    };
    CUNEST_CUB_BLOCK(BlockExchange)

public:
#define CUNEST_CUB_EXCHANGE(Name, from, to)              \
    template <class Out>                                 \
    void Name(const T(&in)[kItems], Out(&out)[kItems]) { \
        exchange<Layout::from, Layout::to>(in, out);     \
    }                                                    \
    void Name(T(&items)[kItems]) { Name(items, items); }
    CUNEST_CUB_EXCHANGE(BlockedToStriped, kBlocked, kStriped)
    CUNEST_CUB_EXCHANGE(StripedToBlocked, kStriped, kBlocked)
    CUNEST_CUB_EXCHANGE(BlockedToWarpStriped, kBlocked, kWarpStriped)
    CUNEST_CUB_EXCHANGE(WarpStripedToBlocked, kWarpStriped, kBlocked)
#undef CUNEST_CUB_EXCHANGE

#define CUNEST_CUB_SCATTER(Name, to, condition)                                      \
    template <class Out, class Rank>                                                 \
    void Name(const T(&in)[kItems], Out(&out)[kItems], const Rank(&ranks)[kItems]) { \
        scatter<Layout::to>(in, out, ranks, [&](int i) { return condition; });       \
    }                                                                                \
    template <class Rank>                                                            \
    void Name(T(&items)[kItems], const Rank(&ranks)[kItems]) {                       \
        Name(items, items, ranks);                                                   \
    }
    CUNEST_CUB_SCATTER(ScatterToBlocked, kBlocked, true)
    CUNEST_CUB_SCATTER(ScatterToStriped, kStriped, true)
    CUNEST_CUB_SCATTER(ScatterToStripedGuarded, kStriped, ranks[i] >= 0)
#undef CUNEST_CUB_SCATTER

    template <class Out, class Rank, class Flag>
    void ScatterToStripedFlagged(const T (&in)[kItems], Out (&out)[kItems],
                                 const Rank (&ranks)[kItems], const Flag (&valid)[kItems]) {
        scatter<Layout::kStriped>(in, out, ranks, [&](int i) { return valid[i]; });
    }
    template <class Rank, class Flag>
    void ScatterToStripedFlagged(T (&items)[kItems], const Rank (&ranks)[kItems],
                                 const Flag (&valid)[kItems]) {
        ScatterToStripedFlagged(items, items, ranks, valid);
    }

private:
    template <Layout kLayout>
    T& slot(int item) {
        return shared.tile[cunest_detail::position<kLayout, kItems>(thread, kThreads, item)];
    }

    template <Layout kFrom, Layout kTo, class Out>
    void exchange(const T (&in)[kItems], Out (&out)[kItems]) {
        for (int i = 0; i < kItems; ++i) slot<kFrom>(i) = in[i];
        if (!kTimeSlicing && (kFrom == Layout::kWarpStriped || kTo == Layout::kWarpStriped)) {
            __syncwarp(cunest_detail::Lanes::in_block(thread, kThreads).mask());
        } else {
            __syncthreads();
        }
        for (int i = 0; i < kItems; ++i) out[i] = slot<kTo>(i);
    }

    template <Layout kTo, class Out, class Rank, class Keep>
    void scatter(const T (&in)[kItems], Out (&out)[kItems], const Rank (&ranks)[kItems],
                 Keep keep) {
        for (int i = 0; i < kItems; ++i) {
            if (keep(i)) shared.tile[ranks[i]] = in[i];
        }
        __syncthreads();
        for (int i = 0; i < kItems; ++i) {
            // A slot that no item went to is not a fault, and a copy may move unwritten bytes.
            Uninitialized<T> item;
            memcpy(&item, &slot<kTo>(i), sizeof(T));
            out[i] = item.Alias();
        }
    }
};

}  // namespace cub
