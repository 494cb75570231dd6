// What BlockLoad and BlockStore share.
#pragma once

#include "block_exchange.cuh"

namespace cub::cunest_detail {

// The values of `BlockLoadAlgorithm` and of `BlockStoreAlgorithm`.
enum Transfer { kDirect, kStriped, kVectorize, kTranspose, kWarpTranspose, kTimeSliced };

// Which elements of memory each thread touches.
constexpr Layout layout_in_memory(int transfer) {
    return transfer >= kWarpTranspose                       ? Layout::kWarpStriped
           : transfer == kStriped || transfer == kTranspose ? Layout::kStriped
                                                            : Layout::kBlocked;
}

template <Layout kLayout, class Iterator, class T, int kItems>
void load(int thread, int threads, Iterator tile, T (&items)[kItems], int valid = INT_MAX) {
    for (int i = 0; i < kItems; ++i) {
        const int at = position<kLayout, kItems>(thread, threads, i);
        if (at < valid) items[i] = tile[at];
    }
}

template <Layout kLayout, class Iterator, class T, int kItems, class Fill>
void load(int thread, int threads, Iterator tile, T (&items)[kItems], int valid, Fill fill) {
    for (T& item : items) item = fill;
    load<kLayout>(thread, threads, tile, items, valid);
}

template <Layout kLayout, class Iterator, class T, int kItems>
void store(int thread, int threads, Iterator tile, T (&items)[kItems], int valid = INT_MAX) {
    for (int i = 0; i < kItems; ++i) {
        const int at = position<kLayout, kItems>(thread, threads, i);
        if (at < valid) tile[at] = items[i];
    }
}

}  // namespace cub::cunest_detail

// The free functions, such as LoadDirectBlocked(thread, tile, items, valid).
#define CUNEST_CUB_DIRECT(Verb, verb)                                                 \
    template <class... Arguments>                                                     \
    void Verb##DirectBlocked(int thread, Arguments&&... a) {                          \
        cunest_detail::verb<cunest_detail::Layout::kBlocked>(thread, 0, a...);        \
    }                                                                                 \
    template <class... Arguments>                                                     \
    void Verb##DirectBlockedVectorized(int thread, Arguments&&... a) {                \
        Verb##DirectBlocked(thread, a...);                                            \
    }                                                                                 \
    template <int kThreads, class... Arguments>                                       \
    void Verb##DirectStriped(int thread, Arguments&&... a) {                          \
        cunest_detail::verb<cunest_detail::Layout::kStriped>(thread, kThreads, a...); \
    }                                                                                 \
    template <class... Arguments>                                                     \
    void Verb##DirectWarpStriped(int thread, Arguments&&... a) {                      \
        cunest_detail::verb<cunest_detail::Layout::kWarpStriped>(thread, 32, a...);   \
    }
