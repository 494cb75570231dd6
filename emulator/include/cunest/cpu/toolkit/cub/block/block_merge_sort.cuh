#pragma once

#include "cunest_sort.cuh"

namespace cub {

template <class Key, int kDimX, int kItems, class Value = NullType, int kDimY = 1, int kDimZ = 1>
class BlockMergeSort {
    using Storage = cunest_detail::SortedTile<Key, Value, kDimX * kDimY * kDimZ, kItems>;
    CUNEST_CUB_BLOCK(BlockMergeSort)

public:
    template <class Less>
    void Sort(Key (&keys)[kItems], Less less, int valid = Storage::kCount) {
        shared.template sort<cunest_detail::Layout::kBlocked>(thread, keys, nullptr, less, valid);
    }

    template <class Less>
    void Sort(Key (&keys)[kItems], Value (&values)[kItems], Less less,
              int valid = Storage::kCount) {
        shared.template sort<cunest_detail::Layout::kBlocked>(
            thread, keys, Storage::kHasValues ? values : nullptr, less, valid);
    }

    // CUB pads the tile with the last argument. This sort needs no padding.
    template <class Less>
    void Sort(Key (&keys)[kItems], Less less, int valid, Key) {
        Sort(keys, less, valid);
    }

    template <class Less>
    void Sort(Key (&keys)[kItems], Value (&values)[kItems], Less less, int valid, Key) {
        Sort(keys, values, less, valid);
    }

    template <class... Arguments>
    void StableSort(Arguments&&... arguments) {
        Sort(arguments...);
    }
};

}  // namespace cub
