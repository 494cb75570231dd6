#pragma once

#include "block_scan.cuh"
#include "cunest_sort.cuh"

namespace cub {

template <class Key, int kDimX, int kItems, class Value = NullType, int kRadixBits = 4,
          bool kMemoize = true, BlockScanAlgorithm = BLOCK_SCAN_WARP_SCANS,
          cudaSharedMemConfig = cudaSharedMemBankSizeFourByte, int kDimY = 1, int kDimZ = 1,
          int = 0>
class BlockRadixSort {
    static constexpr int kBits = 8 * sizeof(Key);
    using Storage = cunest_detail::SortedTile<Key, Value, kDimX * kDimY * kDimZ, kItems>;
    CUNEST_CUB_BLOCK(BlockRadixSort)

public:
#define CUNEST_CUB_SORT(Name, descending, to)                                           \
    void Name(Key(&keys)[kItems], int begin_bit = 0, int end_bit = kBits) {             \
        sort<descending, cunest_detail::Layout::to>(keys, nullptr, begin_bit, end_bit); \
    }                                                                                   \
    void Name(Key(&keys)[kItems], Value(&values)[kItems], int begin_bit = 0,            \
              int end_bit = kBits) {                                                    \
        sort<descending, cunest_detail::Layout::to>(keys, values, begin_bit, end_bit);  \
    }
    CUNEST_CUB_SORT(Sort, false, kBlocked)
    CUNEST_CUB_SORT(SortDescending, true, kBlocked)
    CUNEST_CUB_SORT(SortBlockedToStriped, false, kStriped)
    CUNEST_CUB_SORT(SortDescendingBlockedToStriped, true, kStriped)
#undef CUNEST_CUB_SORT

private:
    // Bits whose order as an unsigned number is that of the keys. The two zeros are equal.
    static unsigned long long ordered(const Key& key) {
        using Bits =
            std::conditional_t<kBits <= 16, std::conditional_t<kBits == 8, uint8_t, uint16_t>,
                               std::conditional_t<kBits == 32, uint32_t, uint64_t>>;
        constexpr Bits sign = Bits(1) << (kBits - 1);
        const Bits bits = __builtin_bit_cast(Bits, key);
        if (std::is_integral_v<Key>) return std::is_signed_v<Key> ? Bits(bits ^ sign) : bits;
        return Bits(bits > sign ? ~bits : bits | sign);
    }

    template <bool kDescending, cunest_detail::Layout kTo>
    void sort(Key (&keys)[kItems], Value* values, int begin_bit, int end_bit) {
        const auto digits = [=](const Key& key) {
            return end_bit > begin_bit ? ordered(key) >> begin_bit << (64 - end_bit + begin_bit)
                                       : 0;
        };
        shared.template sort<kTo>(
            thread, keys, Storage::kHasValues ? values : nullptr, [&](const Key& a, const Key& b) {
                return kDescending ? digits(b) < digits(a) : digits(a) < digits(b);
            });
    }
};

}  // namespace cub
