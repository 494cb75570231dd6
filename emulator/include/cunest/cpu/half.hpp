// Half precision. Arithmetic goes through float and rounds once, which gives a GPU's results.
#pragma once

#include <type_traits>

#include "integers.hpp"

struct __half {
    unsigned short __x;

    __half() = default;

    template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
    __half(T value) : __x(bits_of(double(value))) {}

    operator float() const {
        const int exponent = __x >> 10 & 31, fraction = __x & 1023;
        const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                           : exponent == 0 ? ldexpf(float(fraction), -24)
                                           : ldexpf(float(fraction + 1024), exponent - 25);
        return __x >> 15 ? -size : size;
    }

    // clang-format off
    friend __half operator+(__half a, __half b) { return float(a) + float(b); }
    friend __half operator-(__half a, __half b) { return float(a) - float(b); }
    friend __half operator*(__half a, __half b) { return float(a) * float(b); }
    friend __half operator/(__half a, __half b) { return float(a) / float(b); }
    __half operator-() const { return -float(*this); }
    __half& operator+=(__half b) { return *this = *this + b; }
    __half& operator-=(__half b) { return *this = *this - b; }
    __half& operator*=(__half b) { return *this = *this * b; }
    __half& operator/=(__half b) { return *this = *this / b; }
    // clang-format on

private:
    static unsigned short bits_of(double x) {
        const unsigned sign = signbit(x) ? 0x8000 : 0;
        if (x != x) return 0x7fff;
        if (fabs(x) >= 65520) return sign | 0x7c00;
        const int exponent = fabs(x) < 0x1p-14 ? -14 : ilogb(x);
        // A fraction that rounds up to 2 carries into the exponent.
        return sign | (((exponent + 14) << 10) + unsigned(rint(ldexp(fabs(x), 10 - exponent))));
    }
};

inline __half __float2half(float x) { return x; }
inline __half __float2half_rn(float x) { return x; }
inline __half __double2half(double x) { return x; }
inline __half __int2half_rn(int x) { return x; }
inline float __half2float(__half x) { return x; }
inline int __half2int_rn(__half x) { return __float2int_rn(x); }
inline int __half2int_rz(__half x) { return __float2int_rz(x); }
inline unsigned short __half_as_ushort(__half x) { return x.__x; }
inline __half __ushort_as_half(unsigned short x) { return cunest::cpu::same_bits<__half>(x); }

inline __half __hadd(__half a, __half b) { return a + b; }
inline __half __hsub(__half a, __half b) { return a - b; }
inline __half __hmul(__half a, __half b) { return a * b; }
inline __half __hdiv(__half a, __half b) { return a / b; }
inline __half __hfma(__half a, __half b, __half c) { return fma(double(a), double(b), double(c)); }
inline __half __hneg(__half a) { return -a; }
inline __half __habs(__half a) { return fabsf(a); }
inline __half __hmin(__half a, __half b) { return fminf(a, b); }
inline __half __hmax(__half a, __half b) { return fmaxf(a, b); }
inline __half hsqrt(__half a) { return sqrtf(a); }
inline __half hexp(__half a) { return expf(a); }
inline __half hlog(__half a) { return logf(a); }
inline bool __heq(__half a, __half b) { return float(a) == float(b); }
inline bool __hne(__half a, __half b) { return islessgreater(float(a), float(b)); }
inline bool __hlt(__half a, __half b) { return float(a) < float(b); }
inline bool __hle(__half a, __half b) { return float(a) <= float(b); }
inline bool __hgt(__half a, __half b) { return float(a) > float(b); }
inline bool __hge(__half a, __half b) { return float(a) >= float(b); }
inline bool __hisnan(__half a) { return float(a) != float(a); }
