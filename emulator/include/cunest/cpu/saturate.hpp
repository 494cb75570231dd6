// From floating point to integers.
#pragma once

namespace cunest::cpu {

// A GPU's conversions saturate, where the CPU's are undefined. NaN gives 0 if neither type has
// 64 bits, and else the top bit alone.
template <class To, class From>
inline To saturate(From x) {
    constexpr bool is_signed = To(-1) < 0;
    constexpr To top = To(~0ull >> (64 - 8 * sizeof(To) + is_signed)), bottom = To(~top);
    if (x != x) return sizeof(To) + sizeof(From) <= 8 ? 0 : To(1ull << (8 * sizeof(To) - 1));
    return x >= double(top) ? top : x <= double(bottom) ? bottom : To(x);
}

}  // namespace cunest::cpu
