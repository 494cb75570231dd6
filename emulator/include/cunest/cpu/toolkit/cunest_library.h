/* What a program needs in order to build with one of NVIDIA's libraries, none of which runs on the
 * CPU. compile/cpu/libraries.py declares the types and constants that the program names, and turns
 * each call into an `Unavailable`. Nothing is computed, so no constant's value matters. */
#pragma once

#include "cuda_runtime.h"

#ifndef __cplusplus
#include <cunest-missing/library-in-c>
#endif

extern "C" __attribute__((noreturn, visibility("default"))) void cunest_check_unavailable(
    const char* function);

namespace cunest::cpu {

/* A handle, a status or an option. Each `Name` is a type of its own, for the sake of overloads. */
template <class Name>
struct Opaque {
    long value;

    Opaque() = default;
    constexpr Opaque(long value) : value(value) {}
    template <class Null, std::enable_if_t<std::is_null_pointer_v<Null>, int> = 0>
    constexpr Opaque(Null) : value(0) {}
    constexpr operator long() const { return value; }

    template <class Null, std::enable_if_t<std::is_null_pointer_v<Null>, int> = 0>
    constexpr bool operator==(Null) const { return !value; }
    template <class Null, std::enable_if_t<std::is_null_pointer_v<Null>, int> = 0>
    constexpr bool operator!=(Null) const { return value; }
};

template <class Result>
struct Unavailable {
    const char* function;

    template <class... Arguments>
    Result operator()(const Arguments&...) const { cunest_check_unavailable(function); }
};

}  // namespace cunest::cpu
