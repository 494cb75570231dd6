// CUDA arrays. Each is a device block with its rows end to end, and its handle is its address, so
// the rules for blocks hold for it.
#pragma once

#include <optional>

#include "state.hpp"

namespace cunest::cpu::program {

// Elements in rows and slices, as a texture sees an array or plain memory.
struct Grid {
    char* start;
    cudaChannelFormatDesc format;
    std::size_t size[3];  // in elements, and at least 1
    std::size_t pitch;

    char* at(std::size_t byte, std::size_t y, std::size_t z = 0) const {
        return start + (z * size[1] + y) * pitch + byte;
    }
};

// 0 if no texture can have this format.
std::size_t element_bytes(const cudaChannelFormatDesc& format);

// A freed array is still known, so that its use is reported as that of a freed block.
std::optional<Grid> grid_of(cudaArray_const_t array);

// The same copy between pitched pointers. None, after a report, if it leaves an array.
std::optional<cudaMemcpy3DParms> without_arrays(const cudaMemcpy3DParms* copy, const char* call);

void forget_arrays();
void forget_textures();

}  // namespace cunest::cpu::program
