/* The format of a texture whose elements have a C++ type. */
#pragma once

#include "cuda_runtime_api.h"

#ifdef __cplusplus
#include <type_traits>

namespace cunest::cpu {

/* A vector type's members, or a number itself. */
template <class T, class = void>
struct Channels {
    using Type = T;
};

template <class T>
struct Channels<T, std::void_t<decltype(T::x)>> {
    using Type = decltype(T::x);
};

}  // namespace cunest::cpu

template <class T>
cudaChannelFormatDesc cudaCreateChannelDesc() {
    using Channel = typename cunest::cpu::Channels<T>::Type;
    constexpr int count = sizeof(T) / sizeof(Channel), bits = 8 * sizeof(Channel);
    if (!std::is_arithmetic_v<Channel> || bits > 32 || count == 3 || count > 4)
        return {0, 0, 0, 0, cudaChannelFormatKindNone};
    return {bits, count > 1 ? bits : 0, count > 2 ? bits : 0, count > 2 ? bits : 0,
            std::is_floating_point_v<Channel> ? cudaChannelFormatKindFloat
            : std::is_signed_v<Channel>       ? cudaChannelFormatKindSigned
                                              : cudaChannelFormatKindUnsigned};
}

inline cudaChannelFormatDesc cudaCreateChannelDescHalf() {
    return {16, 0, 0, 0, cudaChannelFormatKindFloat};
}
inline cudaChannelFormatDesc cudaCreateChannelDescHalf1() { return cudaCreateChannelDescHalf(); }
inline cudaChannelFormatDesc cudaCreateChannelDescHalf2() {
    return {16, 16, 0, 0, cudaChannelFormatKindFloat};
}
inline cudaChannelFormatDesc cudaCreateChannelDescHalf4() {
    return {16, 16, 16, 16, cudaChannelFormatKindFloat};
}
#endif
