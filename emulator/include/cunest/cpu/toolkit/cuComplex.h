/* Complex numbers as pairs. C files include this too. */
#pragma once

#include <math.h>

#include "cuda_runtime.h"

typedef float2 cuFloatComplex, cuComplex;
typedef double2 cuDoubleComplex;

#define CUNEST_COMPLEX(C, T, f)                                                              \
    static inline C make_##C(T real, T imaginary) { C z = {real, imaginary}; return z; }     \
    static inline T cuCreal##f(C z) { return z.x; }                                          \
    static inline T cuCimag##f(C z) { return z.y; }                                          \
    static inline T cuCabs##f(C z) { return hypot##f(z.x, z.y); }                            \
    static inline C cuConj##f(C z) { return make_##C(z.x, -z.y); }                           \
    static inline C cuCadd##f(C a, C b) { return make_##C(a.x + b.x, a.y + b.y); }           \
    static inline C cuCsub##f(C a, C b) { return make_##C(a.x - b.x, a.y - b.y); }           \
    static inline C cuCmul##f(C a, C b) {                                                    \
        return make_##C(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);                       \
    }                                                                                        \
    static inline C cuCfma##f(C a, C b, C c) { return cuCadd##f(cuCmul##f(a, b), c); }       \
    static inline C cuCdiv##f(C a, C b) {                                                    \
        const T size = cuCabs##f(b);                                                         \
        const C turned = cuCmul##f(a, make_##C(b.x / size, -b.y / size));                    \
        return make_##C(turned.x / size, turned.y / size);                                   \
    }
CUNEST_COMPLEX(cuFloatComplex, float, f)
CUNEST_COMPLEX(cuDoubleComplex, double, )
#undef CUNEST_COMPLEX

static inline cuComplex make_cuComplex(float x, float y) { return make_cuFloatComplex(x, y); }
static inline cuDoubleComplex cuComplexFloatToDouble(cuComplex z) {
    return make_cuDoubleComplex(z.x, z.y);
}
static inline cuComplex cuComplexDoubleToFloat(cuDoubleComplex z) {
    return make_cuComplex((float)z.x, (float)z.y);
}
