// What the kernels know of a list's elements: their size, and the widest load that moves them.
#pragma once

namespace cunest::lists {

using detail::BagSegment;
using detail::u32;
using detail::u64;
using detail::u8;

using List = detail::VectorLayout<char>;

constexpr u32 kBlock = CUNEST_BLOCK;
constexpr u64 kItemBytes = CUNEST_ITEM_BYTES;
constexpr u64 kItemAlign = CUNEST_ITEM_ALIGN;

// Every block starts on a granule, so even packed elements are aligned to this.
constexpr u32 kUnitBytes = (kItemBytes | heap::kGranule) & -(kItemBytes | heap::kGranule);
constexpr u32 kUnitsEach = kItemBytes / kUnitBytes;

template <u32 kBytes>
struct Bits;
template <>
struct Bits<1> {
    using Type = u8;
};
template <>
struct Bits<2> {
    using Type = detail::u16;
};
template <>
struct Bits<4> {
    using Type = u32;
};
template <>
struct Bits<8> {
    using Type = u64;
};
template <>
struct Bits<16> {
    using Type = uint4;
};

using Unit = Bits<kUnitBytes>::Type;

__device__ inline Unit* units_at(char* items) {
    return detail::in_global_memory(reinterpret_cast<Unit*>(items));
}

__device__ inline u64 round_up(u64 bytes, u64 align) { return (bytes + align - 1) & -align; }

__device__ inline char* items_of(BagSegment* segment, u64 align) {
    return reinterpret_cast<char*>(segment) + round_up(sizeof(BagSegment), align);
}

__device__ inline u64 filled(const BagSegment* segment) {
    return segment->count < segment->capacity ? segment->count : segment->capacity;
}

}  // namespace cunest::lists
