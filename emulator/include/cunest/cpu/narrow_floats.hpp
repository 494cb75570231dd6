// The bits of 16-bit floating-point numbers: IEEE's half has 10 of fraction, and bfloat16 has 7.
#pragma once

namespace cunest::cpu {

enum class Rounding { rn, rz, ru, rd };

template <int kFraction>
struct NarrowFloat {
    static constexpr int kBias = (1 << (14 - kFraction)) - 1;
    static constexpr unsigned kInfinity = 0x7fff >> kFraction << kFraction;

    static float decode(unsigned short bits) {
        const unsigned size = bits & 0x7fff, moved = size << (23 - kFraction);
        // The product moves the exponent's bias, and normalises a subnormal number.
        const float value = size >= kInfinity
                                ? __builtin_bit_cast(float, moved | 0x7f800000)
                                : __builtin_bit_cast(float, moved) *
                                      __builtin_bit_cast(float, unsigned(254 - kBias) << 23);
        return bits >> 15 ? -value : value;
    }

    // Any NaN becomes the one that a GPU makes.
    static unsigned short encode(double x, Rounding mode = Rounding::rn) {
        using Bits = unsigned long long;
        if (x != x) return 0x7fff;
        const Bits bits = __builtin_bit_cast(Bits, x);
        const unsigned sign = bits >> 63 << 15;
        if (x == 0) return sign;
        if (__builtin_isinf(x)) return sign | kInfinity;
        const int exponent = int(bits >> 52 & 2047) - 1023 + kBias;
        const int lost = 52 - kFraction + (exponent < 1 ? 1 - exponent : 0);
        const Bits digits = (bits << 12 >> 12) | Bits(1) << 52;
        const Bits unit = Bits(1) << (lost < 60 ? lost : 60);
        const Bits kept = digits / unit, rest = digits % unit;
        const bool nearest = mode == Rounding::rn;
        const bool outward = mode == (sign ? Rounding::rd : Rounding::ru);
        const bool up = nearest ? rest + kept % 2 > unit / 2 : outward && rest;
        // The leading digit, and a fraction that rounds up to 2, carry into the exponent.
        const Bits size = (Bits(exponent < 1 ? 0 : exponent - 1) << kFraction) + kept + up;
        return sign | (size < kInfinity ? size : nearest || outward ? kInfinity : kInfinity - 1);
    }
};

// `a + b`, with its last bit set if it is not exact. A second, coarser rounding is then right.
inline double sum_to_odd(double a, double b) {
    const double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
    const long long bits = __builtin_bit_cast(long long, sum);
    if (!(error < 0 || error > 0) || bits & 1) return sum;
    return __builtin_bit_cast(double, bits + ((error > 0) == (sum > 0) ? 1 : -1));
}

// As good as `x` for rounding to 16 bits, even if no double holds it.
template <class T>
double to_odd(T x) {
    if constexpr (sizeof(T) == 8 && T(0.5) == 0) {
        return sum_to_odd(double(x >> 32) * 0x1p32, double(unsigned(x)));
    } else {
        return double(x);
    }
}

// The `_sat` operations' clamp, which makes 0 of a NaN.
inline float within_unit(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }

}  // namespace cunest::cpu
