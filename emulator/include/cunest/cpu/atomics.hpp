// CUDA's atomic functions. They are templates, so a program's own overload (the usual one for
// double, say) wins instead of clashing.
#pragma once

#include <type_traits>

#include "language.hpp"

namespace cunest::cpu {

// Keeps the second argument out of deduction, so that `atomicAdd(&a_float, 1)` converts it.
template <class T>
using Operand = std::remove_cv_t<T>;

// An atomic that changes nothing is how kernels poll, and the thread that they wait for may be in
// the same block. So each such call counts as spinning.
template <class T>
CUNEST_CPU_INLINE T polled(T old, T next) {
    if (__builtin_memcmp(&old, &next, sizeof(T)) == 0) cunest_cpu_spin();
    return old;
}

template <class T, class Change>
CUNEST_CPU_UNWATCHED inline T exchange_with(T* p, Change change) {
    T old, next;
    __atomic_load(p, &old, __ATOMIC_RELAXED);
    do {
        next = change(old);
    } while (!__atomic_compare_exchange(p, &old, &next, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
    return polled(old, next);
}

template <class T, class Change>
CUNEST_CPU_INLINE T update(T* p, Change change) {
    return CUNEST_CPU_ATOMIC(p, true, true, exchange_with(p, change));
}

}  // namespace cunest::cpu

template <class T>
CUNEST_CPU_INLINE T atomicAdd(T* p, cunest::cpu::Operand<T> value) {
    if constexpr (std::is_integral_v<T>) {
        if (value == 0) cunest_cpu_spin();
        return CUNEST_CPU_ATOMIC(p, true, true, __atomic_fetch_add(p, value, __ATOMIC_SEQ_CST));
    } else {
        return cunest::cpu::update(p, [&](T old) { return T(old + value); });
    }
}

template <class T>
CUNEST_CPU_INLINE T atomicSub(T* p, cunest::cpu::Operand<T> value) {
    if (value == 0) cunest_cpu_spin();
    return CUNEST_CPU_ATOMIC(p, true, true, __atomic_fetch_sub(p, value, __ATOMIC_SEQ_CST));
}

template <class T>
CUNEST_CPU_INLINE T atomicAnd(T* p, cunest::cpu::Operand<T> value) {
    const T old = CUNEST_CPU_ATOMIC(p, true, true, __atomic_fetch_and(p, value, __ATOMIC_SEQ_CST));
    return cunest::cpu::polled(old, T(old & value));
}

template <class T>
CUNEST_CPU_INLINE T atomicOr(T* p, cunest::cpu::Operand<T> value) {
    const T old = CUNEST_CPU_ATOMIC(p, true, true, __atomic_fetch_or(p, value, __ATOMIC_SEQ_CST));
    return cunest::cpu::polled(old, T(old | value));
}

template <class T>
CUNEST_CPU_INLINE T atomicXor(T* p, cunest::cpu::Operand<T> value) {
    if (value == 0) cunest_cpu_spin();
    return CUNEST_CPU_ATOMIC(p, true, true, __atomic_fetch_xor(p, value, __ATOMIC_SEQ_CST));
}

template <class T>
CUNEST_CPU_INLINE T atomicExch(T* p, cunest::cpu::Operand<T> value) {
    T old;
    CUNEST_CPU_ATOMIC(p, false, true, __atomic_exchange(p, &value, &old, __ATOMIC_SEQ_CST));
    return cunest::cpu::polled(old, value);
}

template <class T>
CUNEST_CPU_INLINE T atomicCAS(T* p, cunest::cpu::Operand<T> expected,
                              cunest::cpu::Operand<T> value) {
    const bool stored = CUNEST_CPU_ATOMIC(
        p, true, true,
        __atomic_compare_exchange(p, &expected, &value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    return cunest::cpu::polled(expected, stored ? value : expected);
}

template <class T>
CUNEST_CPU_INLINE T atomicMin(T* p, cunest::cpu::Operand<T> value) {
    static_assert(std::is_integral_v<T>, "CUDA has atomicMin for integers only");
    return cunest::cpu::update(p, [&](T old) { return value < old ? value : old; });
}

template <class T>
CUNEST_CPU_INLINE T atomicMax(T* p, cunest::cpu::Operand<T> value) {
    static_assert(std::is_integral_v<T>, "CUDA has atomicMax for integers only");
    return cunest::cpu::update(p, [&](T old) { return value > old ? value : old; });
}

template <class T>
CUNEST_CPU_INLINE T atomicInc(T* p, cunest::cpu::Operand<T> top) {
    return cunest::cpu::update(p, [&](T old) { return old >= top ? T(0) : T(old + 1); });
}

template <class T>
CUNEST_CPU_INLINE T atomicDec(T* p, cunest::cpu::Operand<T> top) {
    return cunest::cpu::update(p, [&](T old) { return old == 0 || old > top ? top : T(old - 1); });
}

// clang-format off
#define CUNEST_CPU_SCOPED(name)                                                            \
    template <class T, class... A> inline T name##_block(T* p, A... a) { return name(p, a...); } \
    template <class T, class... A> inline T name##_system(T* p, A... a) {                        \
        return cunest::cpu::share_with_host(), name(p, a...);                                    \
    }
CUNEST_CPU_SCOPED(atomicAdd) CUNEST_CPU_SCOPED(atomicSub) CUNEST_CPU_SCOPED(atomicExch)
CUNEST_CPU_SCOPED(atomicMin) CUNEST_CPU_SCOPED(atomicMax) CUNEST_CPU_SCOPED(atomicCAS)
CUNEST_CPU_SCOPED(atomicInc) CUNEST_CPU_SCOPED(atomicDec) CUNEST_CPU_SCOPED(atomicAnd)
CUNEST_CPU_SCOPED(atomicOr) CUNEST_CPU_SCOPED(atomicXor)
#undef CUNEST_CPU_SCOPED
    // clang-format on
