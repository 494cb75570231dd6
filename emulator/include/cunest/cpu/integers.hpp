// CUDA's integer intrinsics, its casts between bits and numbers, and its min and max.
#pragma once

#include <math.h>

#include "language.hpp"
#include "saturate.hpp"

namespace cunest::cpu {

template <class To, class From>
CUNEST_CPU_INLINE To same_bits(From from) {
    return __builtin_bit_cast(To, from);
}

}  // namespace cunest::cpu

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

inline unsigned long long __brevll(unsigned long long x) {
    x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
    x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
    x = (x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f);
    return __builtin_bswap64(x);
}
inline unsigned __brev(unsigned x) { return unsigned(__brevll(x) >> 32); }

inline unsigned __fns(unsigned mask, unsigned base, int offset) {
    if (offset == 0) return mask >> base & 1 ? base : ~0u;
    const int step = offset > 0 ? 1 : -1;
    for (unsigned bit = base; bit < 32; bit += step) {
        if (mask >> bit & 1 && (offset -= step) == 0) return bit;
    }
    return ~0u;
}

inline int __mulhi(int a, int b) { return int((long long)a * b >> 32); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mul24(int a, int b) {
    return int(unsigned(int(unsigned(a) << 8) >> 8) * unsigned(int(unsigned(b) << 8) >> 8));
}

inline int __hadd(int a, int b) { return int(((long long)a + b) >> 1); }
inline int __rhadd(int a, int b) { return int(((long long)a + b + 1) >> 1); }
inline unsigned __uhadd(unsigned a, unsigned b) { return ((unsigned long long)a + b) >> 1; }
inline unsigned __urhadd(unsigned a, unsigned b) { return ((unsigned long long)a + b + 1) >> 1; }
inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return (a > b ? a - b : b - a) + c; }
inline unsigned __sad(int a, int b, unsigned c) {
    return (a > b ? unsigned(a) - b : unsigned(b) - a) + c;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i)
        result |= unsigned(bytes >> 8 * (picks >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) << (shift < 32 ? shift : 32) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
    return unsigned(((unsigned long long)high << 32 | low) >> (shift < 32 ? shift : 32));
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_lc(low, high, shift & 31);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_rc(low, high, shift & 31);
}

inline int __dp4a(int a, int b, int sum) {
    for (int i = 0; i < 32; i += 8) sum += (signed char)(a >> i) * (signed char)(b >> i);
    return sum;
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int i = 0; i < 32; i += 8) sum += (a >> i & 255) * (b >> i & 255);
    return sum;
}

inline int __float_as_int(float x) { return cunest::cpu::same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return cunest::cpu::same_bits<unsigned>(x); }
inline float __int_as_float(int x) { return cunest::cpu::same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return cunest::cpu::same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return cunest::cpu::same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return cunest::cpu::same_bits<double>(x); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double((unsigned long long)high << 32 | unsigned(low));
}

// clang-format off
#define CUNEST_CPU_CONVERT(real, name, T)                                                     \
    inline T __##real##2##name##_rn(real x) { return cunest::cpu::saturate<T>(rint(x)); }     \
    inline T __##real##2##name##_rz(real x) { return cunest::cpu::saturate<T>(trunc(x)); }    \
    inline T __##real##2##name##_ru(real x) { return cunest::cpu::saturate<T>(ceil(x)); }     \
    inline T __##real##2##name##_rd(real x) { return cunest::cpu::saturate<T>(floor(x)); }    \
    inline real __##name##2##real##_rn(T x) { return real(x); }
CUNEST_CPU_CONVERT(float, int, int)             CUNEST_CPU_CONVERT(double, int, int)
CUNEST_CPU_CONVERT(float, uint, unsigned)       CUNEST_CPU_CONVERT(double, uint, unsigned)
CUNEST_CPU_CONVERT(float, ll, long long)        CUNEST_CPU_CONVERT(double, ll, long long)
CUNEST_CPU_CONVERT(float, ull, unsigned long long)
CUNEST_CPU_CONVERT(double, ull, unsigned long long)
#undef CUNEST_CPU_CONVERT
inline float __double2float_rn(double x) { return float(x); }

#define CUNEST_CPU_ORDER(prefix, R, A, B)                                  \
    inline R prefix##min(A a, B b) { return (R)a < (R)b ? (R)a : (R)b; }   \
    inline R prefix##max(A a, B b) { return (R)a > (R)b ? (R)a : (R)b; }
#define CUNEST_CPU_ORDERS(T)                                \
    CUNEST_CPU_ORDER(, T, T, T)                             \
    CUNEST_CPU_ORDER(, unsigned T, unsigned T, unsigned T)  \
    CUNEST_CPU_ORDER(, unsigned T, T, unsigned T)           \
    CUNEST_CPU_ORDER(, unsigned T, unsigned T, T)
CUNEST_CPU_ORDERS(int) CUNEST_CPU_ORDERS(long) CUNEST_CPU_ORDERS(long long)
CUNEST_CPU_ORDER(u, unsigned, unsigned, unsigned)
CUNEST_CPU_ORDER(ll, long long, long long, long long)
CUNEST_CPU_ORDER(ull, unsigned long long, unsigned long long, unsigned long long)
#undef CUNEST_CPU_ORDERS
#undef CUNEST_CPU_ORDER

inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }
inline double min(float a, double b) { return fmin(a, b); }
inline double max(float a, double b) { return fmax(a, b); }
inline double min(double a, float b) { return fmin(a, b); }
inline double max(double a, float b) { return fmax(a, b); }
// clang-format on
