// How the executor calls a kernel whose parameters are packed as they are for a GPU.
#pragma once

#include <type_traits>
#include <utility>

#include "language.hpp"

namespace cunest::cpu {

inline Builtins builtins() {
    return {reinterpret_cast<Index*>(&threadIdx), reinterpret_cast<Index*>(&blockIdx),
            reinterpret_cast<Index*>(&blockDim), reinterpret_cast<Index*>(&gridDim),
            &cunest_heap_depth};
}

// The C++ ABI passes a class in place only if copying, moving and destroying it are trivial.
template <class T>
constexpr bool passed_in_place() {
    constexpr bool copies = std::is_copy_constructible_v<T>;
    constexpr bool moves = std::is_move_constructible_v<T>;
    if (!copies && !moves) return false;
    return std::is_trivially_copyable_v<T> ||
           (std::is_trivially_destructible_v<T> &&
            copies == std::is_trivially_copy_constructible_v<T> &&
            moves == std::is_trivially_move_constructible_v<T>);
}

// Any other class goes by the address of a copy that the caller owns. Each thread gets its own
// bytes, and as on a GPU no constructor or destructor runs for them.
template <class T, bool = std::is_reference_v<T> || passed_in_place<T>()>
struct Parameter {
    using Stored = T;
    using Passed = const void*;
    struct alignas(T) Copy {
        char bytes[sizeof(T)];
        CUNEST_CPU_INLINE operator Passed() const { return this; }
    };
    static CUNEST_CPU_INLINE Copy take(const char* at) { return *(const Copy*)at; }
};

template <class T>
struct Parameter<T, true> {
    using Stored = T;
    using Passed = T;
    static CUNEST_CPU_INLINE T&& take(const char* at) { return static_cast<T&&>(*(T*)at); }
};

template <class T>
struct Parameter<T&, true> : Parameter<T*> {};

template <class T>
struct Parameter<T&&, true> : Parameter<T*> {};

template <class Signature>
struct Caller;

template <class... P>
struct Caller<void(P...)> {
    // The offset of a parameter; that of the one past the last is the size of them all.
    static constexpr unsigned offset(unsigned index) {
        const unsigned sizes[] = {sizeof(typename Parameter<P>::Stored)..., 0};
        const unsigned aligns[] = {alignof(typename Parameter<P>::Stored)..., 1};
        unsigned at = 0;
        for (unsigned i = 0; i < index; ++i) {
            at = (at + sizes[i] + aligns[i + 1] - 1) / aligns[i + 1] * aligns[i + 1];
        }
        return at;
    }

    template <unsigned... I>
    static CUNEST_CPU_INLINE void unpack(void (*body)(), const char* params,
                                         std::integer_sequence<unsigned, I...>) {
        reinterpret_cast<void (*)(typename Parameter<P>::Passed...)>(body)(
            Parameter<P>::take(params + std::integral_constant<unsigned, offset(I)>::value)...);
    }

    // The packed parameters are the host's memory, so a checked build must not watch this.
    __attribute__((no_sanitize("kernel-address"))) static void call(void (*body)(),
                                                                    const char* params) {
        unpack(body, params, std::make_integer_sequence<unsigned, sizeof...(P)>());
    }

    // `body` is left for whoever knows the kernel's address.
    static constexpr Entry entry(unsigned max_block = 1024, unsigned = 0, unsigned = 0) {
        return {call, nullptr, builtins, offset(sizeof...(P)), max_block};
    }
};

}  // namespace cunest::cpu
