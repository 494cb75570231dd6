// A kernel's fetches from texture objects.
#pragma once

#include "language.hpp"
#include "texel.hpp"
#include "toolkit/channel_descriptor.h"

namespace cunest::cpu {

template <class T, class Read, class... Place>
T read_texture(Read* read, Place... place) {
    using Channel = typename Channels<T>::Type;
    static_assert(std::is_arithmetic_v<Channel> && sizeof(Channel) <= 4,
                  "a texture gives floats, integers of up to 32 bits, or vectors of them");
    if (!read) {
        cunest_cpu_fail("invalid-access",
                        "fetched from a texture, which on the CPU only a whole program can create");
    }
    const Texel texel = read(place...);
    Channel channels[sizeof(T) / sizeof(Channel)];
    for (unsigned i = 0; i < sizeof(T) / sizeof(Channel); ++i) {
        if constexpr (std::is_floating_point_v<Channel>) {
            channels[i] = __builtin_bit_cast(float, texel.channels[i]);
        } else {
            channels[i] = Channel(texel.channels[i]);
        }
    }
    return __builtin_bit_cast(T, channels);
}

}  // namespace cunest::cpu

// clang-format off
#define CUNEST_CPU_FETCH(name, read, place, ...)                             \
    template <class T> T name(cudaTextureObject_t texture, __VA_ARGS__) {    \
        return cunest::cpu::read_texture<T>(read, texture, CUNEST_CPU_LIST place); \
    }                                                                        \
    template <class T> void name(T* result, cudaTextureObject_t texture, __VA_ARGS__) { \
        *result = cunest::cpu::read_texture<T>(read, texture, CUNEST_CPU_LIST place);   \
    }
#define CUNEST_CPU_LIST(...) __VA_ARGS__
CUNEST_CPU_FETCH(tex1Dfetch, cunest_check_fetch, (index), int index)
CUNEST_CPU_FETCH(tex1D, cunest_check_sample, (1, x, 0, 0, 0), float x)
CUNEST_CPU_FETCH(tex2D, cunest_check_sample, (2, x, y, 0, 0), float x, float y)
CUNEST_CPU_FETCH(tex3D, cunest_check_sample, (3, x, y, z, 0), float x, float y, float z)
CUNEST_CPU_FETCH(tex1DLayered, cunest_check_sample, (1, x, 0, 0, layer), float x, int layer)
CUNEST_CPU_FETCH(tex2DLayered, cunest_check_sample, (2, x, y, 0, layer), float x, float y, int layer)
#undef CUNEST_CPU_LIST
#undef CUNEST_CPU_FETCH
// clang-format on
