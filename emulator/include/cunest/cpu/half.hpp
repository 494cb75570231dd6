// `__half`, and the class of any 16-bit float. Arithmetic goes through float and rounds once,
// which gives a GPU's results.
#pragma once

#include <type_traits>

#include "narrow_floats.hpp"

// A macro and not a template, since reflection knows `__half` by its name.
// clang-format off
#define CUNEST_CPU_NARROW_TYPE(H, fraction)                                                       \
    struct __attribute__((aligned(2))) H##_raw { unsigned short x; };                             \
    struct H {                                                                                    \
        using Format = cunest::cpu::NarrowFloat<fraction>;                                        \
        unsigned short __x;                                                                       \
                                                                                                  \
        H() = default;                                                                            \
        constexpr H(H##_raw raw) : __x(raw.x) {}                                                  \
        template <class Other, std::enable_if_t<std::is_arithmetic_v<Other>, int> = 0>            \
        H(Other value) : __x(Format::encode(cunest::cpu::to_odd(value))) {}                       \
        template <class Other, class = typename Other::Format>                                    \
        explicit H(const Other& other) : H(float(other)) {}                                       \
        template <class Other, std::enable_if_t<std::is_convertible_v<Other, H>, long> = 0>       \
        void operator=(const Other& value) volatile { __x = H(value).__x; }                       \
        template <class Other, std::enable_if_t<std::is_arithmetic_v<Other>, int> = 0>            \
        H& operator=(const Other& value) { return *this = H(value); }                             \
                                                                                                  \
        operator float() const { return Format::decode(__x); }                                    \
        operator float() const volatile { return Format::decode(__x); }                           \
        operator H##_raw() const { return {__x}; }                                                \
                                                                                                  \
        CUNEST_CPU_NARROW_OPERATOR(H, +) CUNEST_CPU_NARROW_OPERATOR(H, -)                         \
        CUNEST_CPU_NARROW_OPERATOR(H, *) CUNEST_CPU_NARROW_OPERATOR(H, /)                         \
        H operator+() const { return *this; }                                                     \
        H operator-() const { return -float(*this); }                                             \
        H& operator++() { return *this += H(1); }                                                 \
        H& operator--() { return *this -= H(1); }                                                 \
        H operator++(int) { const H old = *this; return ++*this, old; }                           \
        H operator--(int) { const H old = *this; return --*this, old; }                           \
    };
#define CUNEST_CPU_NARROW_OPERATOR(H, op)                                                         \
    friend H operator op(const H& a, const H& b) { return float(a) op float(b); }                 \
    H& operator op##=(const H& b) { return *this = *this op b; }

CUNEST_CPU_NARROW_TYPE(__half, 10)
// clang-format on
