// Between a kernel's texture fetches and emulator/runtime/textures.cpp, which samples.
#pragma once

namespace cunest::cpu {

// Four channels as a texture unit gives them: the bits of floats, or integers widened to 32 bits.
struct Texel {
    unsigned channels[4];
};

}  // namespace cunest::cpu

// They are weak, since a module has no runtime.
#pragma GCC visibility push(default)
extern "C" {
__attribute__((weak)) cunest::cpu::Texel cunest_check_fetch(unsigned long long texture, int index);
__attribute__((weak)) cunest::cpu::Texel cunest_check_sample(unsigned long long texture, int axes,
                                                             float x, float y, float z, int layer);
}
#pragma GCC visibility pop
