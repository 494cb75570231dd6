// CUDA's atomic functions. They are templates, so a program's own overload (the usual one for
// double, say) wins instead of clashing.
#pragma once

#include <type_traits>

#include "language.hpp"

namespace cunest::cpu {

// Keeps the second argument out of deduction, so that `atomicAdd(&a_float, 1)` converts it.
template <class T>
using Operand = std::remove_cv_t<T>;

// A checked build's hooks take an atomic for a plain store.
template <class T>
CUNEST_CPU_INLINE T* also_read(T* p) {
#ifdef CUNEST_CPU_HOOKS
    cunest_cpu_check_read((const void*)p, sizeof(T));
#endif
    return p;
}

// An atomic that changes nothing is how kernels poll, and the thread that they wait for may be in
// the same block. So each such call counts as spinning.
template <class T>
CUNEST_CPU_INLINE T polled(T old, T next) {
    if (__builtin_memcmp(&old, &next, sizeof(T)) == 0) cunest_cpu_spin();
    return old;
}

template <class T, class Change>
inline T update(T* p, Change change) {
    T old, next;
    __atomic_load(also_read(p), &old, __ATOMIC_RELAXED);
    do {
        next = change(old);
    } while (!__atomic_compare_exchange(p, &old, &next, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
    return polled(old, next);
}

}  // namespace cunest::cpu

template <class T>
inline T atomicAdd(T* p, cunest::cpu::Operand<T> value) {
    if constexpr (std::is_integral_v<T>) {
        if (value == 0) cunest_cpu_spin();
        return __atomic_fetch_add(cunest::cpu::also_read(p), value, __ATOMIC_SEQ_CST);
    } else {
        return cunest::cpu::update(p, [&](T old) { return T(old + value); });
    }
}

template <class T>
inline T atomicSub(T* p, cunest::cpu::Operand<T> value) {
    if (value == 0) cunest_cpu_spin();
    return __atomic_fetch_sub(cunest::cpu::also_read(p), value, __ATOMIC_SEQ_CST);
}

template <class T>
inline T atomicAnd(T* p, cunest::cpu::Operand<T> value) {
    const T old = __atomic_fetch_and(cunest::cpu::also_read(p), value, __ATOMIC_SEQ_CST);
    return cunest::cpu::polled(old, T(old & value));
}

template <class T>
inline T atomicOr(T* p, cunest::cpu::Operand<T> value) {
    const T old = __atomic_fetch_or(cunest::cpu::also_read(p), value, __ATOMIC_SEQ_CST);
    return cunest::cpu::polled(old, T(old | value));
}

template <class T>
inline T atomicXor(T* p, cunest::cpu::Operand<T> value) {
    if (value == 0) cunest_cpu_spin();
    return __atomic_fetch_xor(cunest::cpu::also_read(p), value, __ATOMIC_SEQ_CST);
}

template <class T>
inline T atomicExch(T* p, cunest::cpu::Operand<T> value) {
    T old;
    __atomic_exchange(p, &value, &old, __ATOMIC_SEQ_CST);
    return cunest::cpu::polled(old, value);
}

template <class T>
inline T atomicCAS(T* p, cunest::cpu::Operand<T> expected, cunest::cpu::Operand<T> value) {
    const bool stored = __atomic_compare_exchange(cunest::cpu::also_read(p), &expected, &value,
                                                  false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return cunest::cpu::polled(expected, stored ? value : expected);
}

template <class T>
inline T atomicMin(T* p, cunest::cpu::Operand<T> value) {
    static_assert(std::is_integral_v<T>, "CUDA has atomicMin for integers only");
    return cunest::cpu::update(p, [&](T old) { return value < old ? value : old; });
}

template <class T>
inline T atomicMax(T* p, cunest::cpu::Operand<T> value) {
    static_assert(std::is_integral_v<T>, "CUDA has atomicMax for integers only");
    return cunest::cpu::update(p, [&](T old) { return value > old ? value : old; });
}

template <class T>
inline T atomicInc(T* p, cunest::cpu::Operand<T> top) {
    return cunest::cpu::update(p, [&](T old) { return old >= top ? T(0) : T(old + 1); });
}

template <class T>
inline T atomicDec(T* p, cunest::cpu::Operand<T> top) {
    return cunest::cpu::update(p, [&](T old) { return old == 0 || old > top ? top : T(old - 1); });
}

// clang-format off
#define CUNEST_CPU_SCOPED(name)                                                            \
    template <class T, class... A> inline T name##_block(T* p, A... a) { return name(p, a...); } \
    template <class T, class... A> inline T name##_system(T* p, A... a) { return name(p, a...); }
CUNEST_CPU_SCOPED(atomicAdd) CUNEST_CPU_SCOPED(atomicSub) CUNEST_CPU_SCOPED(atomicExch)
CUNEST_CPU_SCOPED(atomicMin) CUNEST_CPU_SCOPED(atomicMax) CUNEST_CPU_SCOPED(atomicCAS)
CUNEST_CPU_SCOPED(atomicInc) CUNEST_CPU_SCOPED(atomicDec) CUNEST_CPU_SCOPED(atomicAnd)
CUNEST_CPU_SCOPED(atomicOr) CUNEST_CPU_SCOPED(atomicXor)
#undef CUNEST_CPU_SCOPED
    // clang-format on
