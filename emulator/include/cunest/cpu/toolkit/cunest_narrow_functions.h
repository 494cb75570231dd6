/* The functions that cuda_fp16.h and cuda_bf16.h have in common. Each includes this once, with
 * `CUNEST_H`, `CUNEST_H2` and `CUNEST_RAW2` as its types, and `CUNEST_NAMED(a, b)` putting its word
 * between two parts of a name. */

struct __attribute__((aligned(4))) CUNEST_RAW2 {
    unsigned short x, y;
};

struct __attribute__((aligned(4))) CUNEST_H2 {
    CUNEST_H x, y;

    CUNEST_H2() = default;
    constexpr CUNEST_H2(const CUNEST_H& x, const CUNEST_H& y) : x(x), y(y) {}
    CUNEST_H2(CUNEST_RAW2 raw) { x.__x = raw.x, y.__x = raw.y; }
    operator CUNEST_RAW2() const { return {x.__x, y.__x}; }
};

/* Arguments are references, since GCC gives no hook to the load of a struct that is passed by value. */
#pragma push_macro("H")
#pragma push_macro("H2")
#undef H
#undef H2
#define H CUNEST_H
#define H2 CUNEST_H2

/* ---- Conversions ---- */

#define CUNEST_FROM(word, T, mode)                                                          \
    inline H CUNEST_NAMED(__##word##2, _##mode)(T x) {                                      \
        const auto bits = H::Format::encode(cunest::cpu::to_odd(x), cunest::cpu::Rounding::mode); \
        return __builtin_bit_cast(H, bits);                                                 \
    }
#define CUNEST_TO(word, T, mode, round)                          \
    inline T CUNEST_NAMED(__, 2##word##_##mode)(const H& x) {           \
        return cunest::cpu::saturate<T>(round(float(x)));        \
    }
#define CUNEST_ALL_FROM(word, T) \
    CUNEST_FROM(word, T, rn) CUNEST_FROM(word, T, rz) CUNEST_FROM(word, T, ru) CUNEST_FROM(word, T, rd)
#define CUNEST_INTEGER(word, T)                                       \
    CUNEST_ALL_FROM(word, T)                                          \
    CUNEST_TO(word, T, rn, rintf) CUNEST_TO(word, T, rz, truncf)      \
    CUNEST_TO(word, T, ru, ceilf) CUNEST_TO(word, T, rd, floorf)
CUNEST_ALL_FROM(float, float)
CUNEST_INTEGER(short, short) CUNEST_INTEGER(ushort, unsigned short)
CUNEST_INTEGER(int, int) CUNEST_INTEGER(uint, unsigned)
CUNEST_INTEGER(ll, long long) CUNEST_INTEGER(ull, unsigned long long)
CUNEST_TO(char, signed char, rz, truncf) CUNEST_TO(uchar, unsigned char, rz, truncf)

inline H CUNEST_NAMED(__float2, )(float x) { return x; }
inline H CUNEST_NAMED(__double2, )(double x) { return x; }
inline float CUNEST_NAMED(__, 2float)(const H& x) { return x; }
inline short CUNEST_NAMED(__, _as_short)(const H& x) { return x.__x; }
inline unsigned short CUNEST_NAMED(__, _as_ushort)(const H& x) { return x.__x; }
inline H CUNEST_NAMED(__short_as_, )(short x) { return __builtin_bit_cast(H, x); }
inline H CUNEST_NAMED(__ushort_as_, )(unsigned short x) { return __builtin_bit_cast(H, x); }

inline H2 CUNEST_NAMED(make_, 2)(const H& x, const H& y) { return {x, y}; }
inline H2 CUNEST_NAMED(__halves2, 2)(const H& x, const H& y) { return {x, y}; }
inline H2 CUNEST_NAMED(__float2, 2_rn)(float x) { return {x, x}; }
inline H2 CUNEST_NAMED(__floats2, 2_rn)(float x, float y) { return {x, y}; }
inline H2 CUNEST_NAMED(__float22, 2_rn)(float2 a) { return {a.x, a.y}; }
inline float2 CUNEST_NAMED(__, 22float2)(const H2& a) { return {a.x, a.y}; }
inline H CUNEST_NAMED(__low2, )(const H2& a) { return a.x; }
inline H CUNEST_NAMED(__high2, )(const H2& a) { return a.y; }
inline H2 CUNEST_NAMED(__low2, 2)(const H2& a) { return {a.x, a.x}; }
inline H2 CUNEST_NAMED(__high2, 2)(const H2& a) { return {a.y, a.y}; }
inline H2 CUNEST_NAMED(__lows2, 2)(const H2& a, const H2& b) { return {a.x, b.x}; }
inline H2 CUNEST_NAMED(__highs2, 2)(const H2& a, const H2& b) { return {a.y, b.y}; }
inline H2 __lowhigh2highlow(const H2& a) { return {a.y, a.x}; }
inline float __low2float(const H2& a) { return a.x; }
inline float __high2float(const H2& a) { return a.y; }

/* ---- Arithmetic ---- */

#define CUNEST_UNARY(one, two, value)        \
    inline H one(const H& a) { return value; }      \
    inline H2 two(const H2& a) { return {one(a.x), one(a.y)}; }
#define CUNEST_BINARY(one, two, value)       \
    inline H one(const H& a, const H& b) { return value; } \
    inline H2 two(const H2& a, const H2& b) { return {one(a.x, b.x), one(a.y, b.y)}; }
#define CUNEST_TERNARY(one, two, value)           \
    inline H one(const H& a, const H& b, const H& c) { return value; } \
    inline H2 two(const H2& a, const H2& b, const H2& c) { return {one(a.x, b.x, c.x), one(a.y, b.y, c.y)}; }
#define CUNEST_OPERATOR(op)                                                   \
    inline H2 operator op(const H2& a, const H2& b) { return {a.x op b.x, a.y op b.y}; }    \
    inline H2& operator op##=(H2& a, const H2& b) { return a = a op b; }
#define CUNEST_ARITHMETIC(word, op)                                           \
    CUNEST_OPERATOR(op)                                                       \
    CUNEST_BINARY(__h##word, __h##word##2, a op b)                            \
    CUNEST_BINARY(__h##word##_rn, __h##word##2_rn, a op b)                    \
    CUNEST_BINARY(__h##word##_sat, __h##word##2_sat, cunest::cpu::within_unit(a op b))
CUNEST_ARITHMETIC(add, +) CUNEST_ARITHMETIC(sub, -) CUNEST_ARITHMETIC(mul, *)
CUNEST_OPERATOR(/) CUNEST_BINARY(__hdiv, __h2div, a / b)
CUNEST_UNARY(__hneg, __hneg2, -a)
CUNEST_UNARY(__habs, __habs2, fabsf(a))
CUNEST_BINARY(__hmin, __hmin2, a == b ? (signbit(float(a)) ? a : b) : H(fminf(a, b)))
CUNEST_BINARY(__hmax, __hmax2, a == b ? (signbit(float(a)) ? b : a) : H(fmaxf(a, b)))
CUNEST_BINARY(__hmin_nan, __hmin2_nan, a != a || b != b ? H(NAN) : __hmin(a, b))
CUNEST_BINARY(__hmax_nan, __hmax2_nan, a != a || b != b ? H(NAN) : __hmax(a, b))
CUNEST_TERNARY(__hfma, __hfma2, cunest::cpu::sum_to_odd(double(a) * double(b), double(c)))
CUNEST_TERNARY(__hfma_sat, __hfma2_sat, cunest::cpu::within_unit(__hfma(a, b, c)))
CUNEST_TERNARY(__hfma_relu, __hfma2_relu, __hmax_nan(__hfma(a, b, c), H(0)))

inline H2 __hcmadd(const H2& a, const H2& b, const H2& c) {
    return {__hfma(-a.y, b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}
inline H2 operator+(const H2& a) { return a; }
inline H2 operator-(const H2& a) { return __hneg2(a); }
inline H2& operator++(H2& a) { return a += H2(1, 1); }
inline H2& operator--(H2& a) { return a -= H2(1, 1); }
inline H2 operator++(H2& a, int) { return {a.x++, a.y++}; }
inline H2 operator--(H2& a, int) { return {a.x--, a.y--}; }

#define CUNEST_MATH(word) CUNEST_UNARY(h##word, h2##word, word(double(a)))
CUNEST_MATH(sqrt) CUNEST_MATH(sin) CUNEST_MATH(cos) CUNEST_MATH(tanh)
CUNEST_MATH(exp) CUNEST_MATH(exp2) CUNEST_MATH(exp10)
CUNEST_MATH(log) CUNEST_MATH(log2) CUNEST_MATH(log10)
CUNEST_MATH(ceil) CUNEST_MATH(floor) CUNEST_MATH(trunc) CUNEST_MATH(rint)
CUNEST_UNARY(hrcp, h2rcp, 1 / double(a))
CUNEST_UNARY(hrsqrt, h2rsqrt, 1 / sqrt(double(a)))
CUNEST_UNARY(htanh_approx, h2tanh_approx, htanh(a))

/* ---- Comparisons. Those that end in `u` are also true of a NaN. ---- */

#define CUNEST_COMPARE(word, value)                                                          \
    inline bool __h##word(const H& a, const H& b) { return value; }                                        \
    inline bool __hb##word##2(const H2& a, const H2& b) { return __h##word(a.x, b.x) && __h##word(a.y, b.y); } \
    inline H2 __h##word##2(const H2& a, const H2& b) { return {__h##word(a.x, b.x), __h##word(a.y, b.y)}; } \
    inline unsigned __h##word##2_mask(const H2& a, const H2& b) {                                          \
        return __h##word(a.x, b.x) * 0xffffu | __h##word(a.y, b.y) * 0xffff0000u;            \
    }
#define CUNEST_ORDER(word, op)                       \
    CUNEST_COMPARE(word, a == a && b == b && a op b) \
    CUNEST_COMPARE(word##u, a != a || b != b || a op b)
CUNEST_ORDER(eq, ==) CUNEST_ORDER(ne, !=) CUNEST_ORDER(lt, <)
CUNEST_ORDER(le, <=) CUNEST_ORDER(gt, >) CUNEST_ORDER(ge, >=)

inline bool operator==(const H2& a, const H2& b) { return __hbeq2(a, b); }
inline bool operator!=(const H2& a, const H2& b) { return __hbneu2(a, b); }
inline bool operator<(const H2& a, const H2& b) { return __hblt2(a, b); }
inline bool operator<=(const H2& a, const H2& b) { return __hble2(a, b); }
inline bool operator>(const H2& a, const H2& b) { return __hbgt2(a, b); }
inline bool operator>=(const H2& a, const H2& b) { return __hbge2(a, b); }
inline bool __hisnan(const H& a) { return a != a; }
inline H2 __hisnan2(const H2& a) { return {__hisnan(a.x), __hisnan(a.y)}; }
inline int __hisinf(const H& a) { return __builtin_isinf_sign(float(a)); }

#pragma pop_macro("H2")
#pragma pop_macro("H")
#undef CUNEST_H
#undef CUNEST_H2
#undef CUNEST_RAW2
#undef CUNEST_NAMED
