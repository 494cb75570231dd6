// The part of CUDA's math library that the C library lacks.
#pragma once

#include <math.h>

#include "language.hpp"

namespace cunest::cpu {

// Reduces the argument first, so that whole and half numbers give exact results.
inline double sin_pi(double x) {
    double r = remainder(x, 2.0);
    if (fabs(r) > 0.5) r = copysign(1.0, r) - r;
    return sin(M_PI * r);
}

inline double cos_pi(double x) { return sin_pi(0.5 - fabs(remainder(x, 2.0))); }

// Newton's method on log(erfc), which is concave, so it converges from any start.
inline double erfc_inverse(double y) {
    if (!(y > 0 && y < 2)) return y == 0 ? INFINITY : y == 2 ? -INFINITY : NAN;
    if (y > 1) return -erfc_inverse(2 - y);
    double x = sqrt(-log(y)) * 0.97;
    for (int i = 0; i < 10; ++i) x += log(erfc(x) / y) * erfc(x) / (M_2_SQRTPI * exp(-x * x));
    return x;
}

inline double erf_inverse(double y) {
    if (!(fabs(y) < 0.5)) return copysign(erfc_inverse(1 - fabs(y)), y);
    double x = y;
    for (int i = 0; i < 6; ++i) x -= (erf(x) - y) / (M_2_SQRTPI * exp(-x * x));
    return x;
}

}  // namespace cunest::cpu

// Newer C libraries declare some of these names. A template yields to such a declaration.
// clang-format off
#define CUNEST_CPU_MATH(name, value)                                      \
    template <class = void> inline double name(double x) { return value; } \
    template <class = void> inline float name##f(float x) { return float(name(double(x))); }
CUNEST_CPU_MATH(rsqrt, 1 / sqrt(x))
CUNEST_CPU_MATH(rcbrt, 1 / cbrt(x))
CUNEST_CPU_MATH(sinpi, cunest::cpu::sin_pi(x))
CUNEST_CPU_MATH(cospi, cunest::cpu::cos_pi(x))
CUNEST_CPU_MATH(erfinv, cunest::cpu::erf_inverse(x))
CUNEST_CPU_MATH(erfcinv, cunest::cpu::erfc_inverse(x))
CUNEST_CPU_MATH(normcdf, erfc(-x * M_SQRT1_2) / 2)
CUNEST_CPU_MATH(normcdfinv, -M_SQRT2 * cunest::cpu::erfc_inverse(2 * x))
#undef CUNEST_CPU_MATH

inline void sincospi(double x, double* s, double* c) { *s = sinpi(x), *c = cospi(x); }
inline void sincospif(float x, float* s, float* c) { *s = sinpif(x), *c = cospif(x); }
inline void sincos(float x, float* s, float* c) { sincosf(x, s, c); }
inline double rhypot(double a, double b) { return 1 / hypot(a, b); }
inline float rhypotf(float a, float b) { return 1 / hypotf(a, b); }
inline double norm3d(double a, double b, double c) { return hypot(hypot(a, b), c); }
inline float norm3df(float a, float b, float c) { return float(norm3d(a, b, c)); }
inline double rnorm3d(double a, double b, double c) { return 1 / norm3d(a, b, c); }
inline float rnorm3df(float a, float b, float c) { return float(rnorm3d(a, b, c)); }
inline double norm4d(double a, double b, double c, double d) { return hypot(norm3d(a, b, c), d); }
inline float norm4df(float a, float b, float c, float d) { return float(norm4d(a, b, c, d)); }
inline float fdividef(float a, float b) { return a / b; }

inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }

// The volatile result stops the compiler from fusing these with a neighbouring operation.
#define CUNEST_CPU_ROUNDED(p, T)                                                 \
    inline T __##p##add_rn(T a, T b) { volatile T r = a + b; return r; }         \
    inline T __##p##sub_rn(T a, T b) { volatile T r = a - b; return r; }         \
    inline T __##p##mul_rn(T a, T b) { volatile T r = a * b; return r; }         \
    inline T __##p##div_rn(T a, T b) { return a / b; }                           \
    inline T __##p##rcp_rn(T a) { return 1 / a; }                                \
    inline T __##p##sqrt_rn(T a) { return sqrt(a); }
CUNEST_CPU_ROUNDED(f, float)
CUNEST_CPU_ROUNDED(d, double)
#undef CUNEST_CPU_ROUNDED
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
// clang-format on

// glibc declares these names for its own use and does not export them.
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
