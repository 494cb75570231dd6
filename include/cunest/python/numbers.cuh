// Arithmetic. Both operands have the result's type, and integers wrap.
#pragma once

#include "compare.cuh"

namespace cunest::python {

// What integers are computed in, where overflow is defined.
template <class T, bool = kKindOf<T> == kNumber && !kIsFloat<T>, bool = sizeof(T) <= 4>
struct Wrapping {
    using Is = T;
};
template <class T>
struct Wrapping<T, true, true> : Wrapping<u32, false> {};
template <class T>
struct Wrapping<T, true, false> : Wrapping<u64, false> {};

#define CUNEST_WRAPS(name, op)                 \
    template <class T>                         \
    __device__ T name(T a, T b) {              \
        using Wide = typename Wrapping<T>::Is; \
        return T(Wide(a) op Wide(b));          \
    }
CUNEST_WRAPS(plus, +)
CUNEST_WRAPS(minus, -)
CUNEST_WRAPS(times, *)
#undef CUNEST_WRAPS

template <class T>
__device__ T negative(T a) {
    if constexpr (kKindOf<T> == kNumber && !kIsFloat<T>) {
        return minus(T(0), a);
    } else {
        return -a;
    }
}

template <class T>
__device__ T absolute(T a) {
    if constexpr (kIsFloat<T>) {
        return T(::fabs(double(a)));
    } else {
        return Int(a) < 0 && T(-1) < T(0) ? negative(a) : a;
    }
}

// The first of two that are equal, or of which one is a NaN.
template <class T>
__device__ T least(T a, T b) {
    return b < a ? b : a;
}

template <class T>
__device__ T greatest(T a, T b) {
    return b > a ? b : a;
}

// As NumPy 2 has it, an `int` beside a narrow integer takes that type.
template <class T>
__device__ T narrowed(Int a, Here here) {
    if (PY_CHECKS_BOUNDS && !equal(T(a), a)) {
        raise(here, "OverflowError",
              "an int does not fit the narrow integer beside it; apply int() to that");
    }
    return T(a);
}

// For an index, a count or an argument of `pow`, where wrapping would give a wrong answer.
__device__ inline Int as_int(u64 a, Here here) {
    if (Int(a) < 0) raise(here, "OverflowError", "this takes an int, and the uint64 is too large");
    return Int(a);
}

template <class T>
__device__ T divisor(T b, Here here) {
    if (b == T(0)) raise(here, "ZeroDivisionError", "division by zero");
    return b;
}

// Rounded once, also where an int has more bits than a float.
__device__ inline double quotient(Int a, Int b) {
    const u64 x = absolute(a), y = absolute(b);
    if ((x | y) >> 53 == 0 || x == 0) return double(a) / double(b);
    u64 digits = x / y, rest = x % y;
    double scale = (a < 0) != (b < 0) ? -1 : 1;
    for (; digits >> 55 == 0; scale /= 2) {
        const bool fits = (rest *= 2) >= y;
        digits = 2 * digits + fits, rest -= fits ? y : 0;
    }
    return double(digits | (rest != 0)) * scale;
}

template <class T>
__device__ T modulo(T a, T b) {
    if constexpr (kIsFloat<T>) {
        const T rest = T(::fmod(double(a), double(b)));
        if (rest == 0) return T(::copysign(0.0, double(b)));
        return (rest < 0) != (b < 0) ? rest + b : rest;
    } else if constexpr (T(-1) > T(0)) {
        return a % b;
    } else {
        const T rest = b == -1 ? 0 : a % b;
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
}

template <class T>
__device__ T floor_divide(T a, T b) {
    if constexpr (kIsFloat<T>) {
        if (b == 0) return a / b;
        const T rest = T(::fmod(double(a), double(b)));
        const T ratio = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
        if (ratio == 0) return T(::copysign(0.0, double(a / b)));
        const T whole = T(::floor(double(ratio)));
        return ratio - whole > T(0.5) ? whole + 1 : whole;
    } else if constexpr (T(-1) > T(0)) {
        return a / b;
    } else {
        return b == -1 ? negative(a) : T(a / b - (a % b != 0 && (a < 0) != (b < 0)));
    }
}

template <class T>
__device__ u64 shift_count(T b, Here here) {
    if (less(b, 0)) raise(here, "ValueError", "negative shift count");
    return u64(b);
}

template <class T>
__device__ T shift_left(T a, T b, Here here) {
    return shift_count(b, here) < 8 * sizeof(T) ? T(u64(a) << b) : T(0);
}

template <class T>
__device__ T shift_right(T a, T b, Here here) {
    return shift_count(b, here) < 8 * sizeof(T) ? T(a >> b) : T(-less(a, 0));
}

template <class T>
__device__ T power(T a, T b, Here here) {
    if (less(b, 0)) raise(here, "ValueError", "an int to a negative power; make the base a float");
    T result = 1;
    for (; b != 0; b >>= 1, a = times(a, a)) result = b & 1 ? times(result, a) : result;
    return result;
}

__device__ inline bool is_nan(double x) { return x != x; }
__device__ inline bool is_finite(double x) { return ::fabs(x) <= 1.7976931348623157e308; }
__device__ inline bool is_infinite(double x) { return !is_finite(x) && !is_nan(x); }

__device__ inline bool is_close(double a, double b, double relative, double least) {
    const double allowed = ::fmax(relative * ::fmax(::fabs(a), ::fabs(b)), least);
    return a == b || (is_finite(a - b) && ::fabs(a - b) <= allowed);
}

// `math` raises where C gives a NaN or an infinity. The latter is a pole unless it `overflows`.
__device__ inline double checked(double result, double a, double b, bool overflows, Here here) {
    if (is_finite(result) || is_nan(a) || is_nan(b)) return result;
    if (!is_nan(result) && !(is_finite(a) && is_finite(b))) return result;
    if (overflows && !is_nan(result)) raise(here, "OverflowError", "math range error");
    raise(here, "ValueError", "math domain error");
}

template <class Function>
__device__ double math(Function function, double a, bool overflows, Here here) {
    return checked(function(a), a, 0, overflows, here);
}

template <class Function>
__device__ double math(Function function, double a, double b, bool overflows, Here here) {
    return checked(function(a, b), a, b, overflows && a != 0, here);
}

// No generic lambdas: compile/cuda/nvrtc.py would not see one inside a macro.
#define PY_MATH(name) [](double a) { return ::name(a); }
#define PY_MATH2(name) [](double a, double b) { return ::name(a, b); }

// A call that may return: the compiler would put the loads of other operands after one that cannot,
// and so make them wait for each other.
PY_CALL inline void check_huge_square(double a, Here here) {
    if (is_finite(a)) raise(here, "OverflowError", "math range error");
}

__device__ inline double float_power(double a, double b, Here here) {
    if (a == 0 && b < 0 && is_finite(b))
        raise(here, "ZeroDivisionError", "zero to a negative power");
    if (b != 2) return checked(::pow(a, b), a, b, true, here);
    if (__builtin_expect(::fabs(a) >= 0x1p512, false)) check_huge_square(a, here);
    return a * a;
}

__device__ inline Int whole(double x, Here here) {
    if (is_nan(x)) raise(here, "ValueError", "cannot convert float NaN to integer");
    if (!is_finite(x)) raise(here, "OverflowError", "cannot convert float infinity to integer");
    if (::fabs(x) < 0x1p63) return Int(x);
    const u64 low = u64(::fmod(::fabs(x), 0x1p64));
    return Int(x < 0 ? 0 - low : low);
}

__device__ inline Int gcd(Int a, Int b) {
    u64 x = absolute(a), y = absolute(b);
    while (y != 0) exchange(x %= y, y);
    return Int(x);
}

__device__ inline Int lcm(Int a, Int b) { return a && b ? absolute(times(a / gcd(a, b), b)) : 0; }

__device__ inline Int integer_root(Int n, Here here) {
    if (n < 0) raise(here, "ValueError", "isqrt() argument must be nonnegative");
    u64 root = u64(::sqrt(double(n)));
    while (root * root > u64(n)) --root;
    while ((root + 1) * (root + 1) <= u64(n)) ++root;
    return Int(root);
}

__device__ inline Int factorial(Int n, Here here) {
    if (n < 0) raise(here, "ValueError", "factorial() not defined for negative values");
    Int product = 1;
    for (Int i = 2; i <= n && product != 0; ++i) product = times(product, i);
    return product;
}

// By doubling and adding, so that no product passes 64 bits.
__device__ inline Int modular_power(Int a, Int b, Int modulus, Here here) {
    if (modulus == 0 || b < 0)
        raise(here, "ValueError", "pow() needs a modulus, and no negative power");
    const u64 m = absolute(modulus);
    const auto product = [m](u64 x, u64 y) {
        if (m >> 32 == 0) return x * y % m;
        u64 sum = 0;
        for (; y != 0; y >>= 1, x = (x + x) % m) sum = y & 1 ? (sum + x) % m : sum;
        return sum;
    };
    u64 result = 1 % m;
    for (u64 base = modulo(a, Int(m)); b != 0; b >>= 1, base = product(base, base)) {
        result = b & 1 ? product(result, base) : result;
    }
    return modulo(Int(result), modulus);
}

__device__ inline Int bit_length(Int a) { return 64 - __clzll(absolute(a)); }
__device__ inline Int bit_count(Int a) { return __popcll(absolute(a)); }

// What rounding loses of `total + x`. From Python 3.12 on, `sum` adds that up too.
__device__ inline double lost_in_sum(double total, double x) {
    return ::fabs(total) >= ::fabs(x) ? total - (total + x) + x : x - (total + x) + total;
}

__device__ inline Int range_length(Int start, Int stop, Int step, Here here) {
    if (step == 0) raise(here, "ValueError", "range() arg 3 must not be zero");
    if (step > 0 ? start >= stop : start <= stop) return 0;
    return Int((u64(step > 0 ? minus(stop, start) : minus(start, stop)) - 1) / u64(absolute(step)) +
               1);
}

}  // namespace cunest::python
