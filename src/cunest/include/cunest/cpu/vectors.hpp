// CUDA's vector types, with the sizes and alignments that they have on a GPU.
#pragma once

// clang-format off
#define CUNEST_CPU_VECTORS(name, T)                                                          \
    struct name##1 { T x; };                                                                 \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                       \
    struct name##3 { T x, y, z; };                                                           \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };            \
    constexpr name##1 make_##name##1(T x) { return {x}; }                                    \
    constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                            \
    constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                    \
    constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

#define CUNEST_CPU_WIDE_VECTORS(name, T)                                                     \
    CUNEST_CPU_VECTORS(name, T)                                                              \
    struct alignas(16) name##4_16a { T x, y, z, w; };                                        \
    struct alignas(32) name##4_32a { T x, y, z, w; };                                        \
    constexpr name##4_16a make_##name##4_16a(T x, T y, T z, T w) { return {x, y, z, w}; }    \
    constexpr name##4_32a make_##name##4_32a(T x, T y, T z, T w) { return {x, y, z, w}; }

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

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};
// clang-format on
