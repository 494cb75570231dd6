// CUDA's vector types, with the sizes and alignments that they have on a GPU. C includes it too.
#pragma once

#ifdef __cplusplus
#define CUNEST_CPU_MAKER constexpr
#else
#define CUNEST_CPU_MAKER static inline
#endif

// clang-format off
#define CUNEST_CPU_VECTOR(name, T, align, parameters, ...)                                   \
    typedef struct __attribute__((aligned(align))) name { T __VA_ARGS__; } name;             \
    CUNEST_CPU_MAKER name make_##name parameters { name v = {__VA_ARGS__}; return v; }
#define CUNEST_CPU_FOUR(name, T, align)                                                      \
    CUNEST_CPU_VECTOR(name, T, align, (T x, T y, T z, T w), x, y, z, w)

#define CUNEST_CPU_VECTORS(name, T)                                                          \
    CUNEST_CPU_VECTOR(name##1, T, sizeof(T), (T x), x)                                       \
    CUNEST_CPU_VECTOR(name##2, T, 2 * sizeof(T), (T x, T y), x, y)                           \
    CUNEST_CPU_VECTOR(name##3, T, sizeof(T), (T x, T y, T z), x, y, z)                       \
    CUNEST_CPU_FOUR(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)

#define CUNEST_CPU_WIDE_VECTORS(name, T)                                                     \
    CUNEST_CPU_VECTORS(name, T)                                                              \
    CUNEST_CPU_FOUR(name##4_16a, T, 16)                                                      \
    CUNEST_CPU_FOUR(name##4_32a, T, 32)

CUNEST_CPU_VECTORS(char, signed char)
CUNEST_CPU_VECTORS(uchar, unsigned char)
CUNEST_CPU_VECTORS(short, short)
CUNEST_CPU_VECTORS(ushort, unsigned short)
CUNEST_CPU_VECTORS(int, int)
CUNEST_CPU_VECTORS(uint, unsigned)
CUNEST_CPU_VECTORS(float, float)
CUNEST_CPU_WIDE_VECTORS(long, long)
CUNEST_CPU_WIDE_VECTORS(ulong, unsigned long)
CUNEST_CPU_WIDE_VECTORS(longlong, long long)
CUNEST_CPU_WIDE_VECTORS(ulonglong, unsigned long long)
CUNEST_CPU_WIDE_VECTORS(double, double)
#undef CUNEST_CPU_WIDE_VECTORS
#undef CUNEST_CPU_VECTORS
#undef CUNEST_CPU_FOUR
#undef CUNEST_CPU_VECTOR
#undef CUNEST_CPU_MAKER

typedef struct dim3 {
    unsigned x, y, z;
#ifdef __cplusplus
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
#endif
} dim3;
// clang-format on
