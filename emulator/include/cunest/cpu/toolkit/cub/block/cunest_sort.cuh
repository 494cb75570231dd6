// The stable sort behind BlockRadixSort and BlockMergeSort.
#pragma once

#include "../cunest_common.cuh"

namespace cub::cunest_detail {

template <class Key, class Value, int kThreads, int kItems>
struct SortedTile {
    static constexpr int kCount = kThreads * kItems;
    static constexpr bool kHasValues = !std::is_same_v<Value, NullType>;

    Key keys[kCount];
    Value values[kHasValues ? kCount : 1];

    // Takes blocked items, and sorts the first `valid` of the tile. `own_values` may be null.
    template <Layout kTo, class Less>
    void sort(int thread, Key (&own_keys)[kItems], Value* own_values, Less less,
              int valid = kCount) {
        const int first = thread * kItems;
        for (int i = 0; i < kItems; ++i) keys[first + i] = own_keys[i];
        for (int i = 0; own_values && i < kItems; ++i) values[first + i] = own_values[i];
        for (int run = 1; run < kCount; run *= 2) {
            __syncthreads();
            int places[kItems];
            for (int i = 0; i < kItems; ++i) {
                own_keys[i] = keys[first + i];
                if (own_values) own_values[i] = values[first + i];
                places[i] = first + i < valid ? merged(first + i, run, valid, less) : first + i;
            }
            __syncthreads();
            for (int i = 0; i < kItems; ++i) {
                keys[places[i]] = own_keys[i];
                if (own_values) values[places[i]] = own_values[i];
            }
        }
        __syncthreads();
        for (int i = 0; i < kItems; ++i) {
            const int at = position<kTo, kItems>(thread, kThreads, i);
            own_keys[i] = keys[at];
            if (own_values) own_values[i] = values[at];
        }
    }

    // Where the key at `at` goes when its sorted run and the neighbouring one merge.
    template <class Less>
    int merged(int at, int run, int valid, Less& less) {
        const int own = at / run * run, other = own ^ run;
        int low = other, high = min(other + run, valid);
        while (low < high) {
            const int middle = (low + high) / 2;
            const bool precedes =
                other < own ? !less(keys[at], keys[middle]) : less(keys[middle], keys[at]);
            precedes ? low = middle + 1 : high = middle;
        }
        return min(own, other) + (at - own) + (low - other);
    }
};

}  // namespace cub::cunest_detail
