// Texture objects, sampled as "Texture Fetching" in CUDA's programming guide describes.
#include <cmath>
#include <deque>

#include "../checks/rules.hpp"
#include "arrays.hpp"
#include "cunest/cpu/narrow_floats.hpp"
#include "cunest/cpu/texel.hpp"
#include "findings.hpp"
#include "hosted.hpp"

using namespace cunest::cpu;
using namespace cunest::cpu::program;

namespace {

struct Texture {
    cudaResourceDesc resource;
    cudaTextureDesc sampling;
    Grid grid;
    std::size_t element;
    bool gives_floats, live;
};

// A handle is an index plus 1, and is never reused. `device().busy` guards this, so it does not
// change while a kernel runs.
auto& textures() { return forever<std::deque<Texture>>(); }

Texture* live_texture(cudaTextureObject_t handle) {
    if (handle - 1 >= textures().size() || !textures()[handle - 1].live) return nullptr;
    return &textures()[handle - 1];
}

const Texture& texture_in_kernel(cudaTextureObject_t handle) {
    if (!on_device()) give_up("host code cannot fetch from a texture");
    if (const Texture* texture = live_texture(handle)) return *texture;
    probe_stack();
    const bool existed = handle - 1 < textures().size();
    Finding(existed ? "use-after-free" : "null-deref", existed ? "dead-texture" : "no-texture");
    kill_kernel(cudaErrorIllegalAddress);
}

std::optional<Grid> grid_in(const cudaResourceDesc& resource) {
    if (resource.resType == cudaResourceTypeArray) return grid_of(resource.res.array.array);
    Grid grid{};
    if (resource.resType == cudaResourceTypeLinear) {
        const auto& [start, format, bytes] = resource.res.linear;
        const std::size_t count = bytes / std::max<std::size_t>(element_bytes(format), 1);
        grid = {static_cast<char*>(start), format, {count, 1, 1}, bytes};
    } else if (resource.resType == cudaResourceTypePitch2D) {
        const auto& [start, format, width, height, pitch] = resource.res.pitch2D;
        if (pitch % 32 || pitch < width * element_bytes(format)) return std::nullopt;
        grid = {static_cast<char*>(start), format, {width, height, 1}, pitch};
    }
    // A GPU wants 512, but here blocks are aligned to 256 only.
    if (!grid.start || Address(grid.start) % 256 || !grid.size[0] || !grid.size[1])
        return std::nullopt;
    return grid;
}

unsigned bits_of(float x) { return __builtin_bit_cast(unsigned, x); }

unsigned widen(const Texture& texture, const char* channel) {
    const int bits = texture.grid.format.x;
    const cudaChannelFormatKind kind = texture.grid.format.f;
    unsigned value = 0;
    std::memcpy(&value, channel, bits / 8);
    if (bits == 32) return value;
    if (kind == cudaChannelFormatKindFloat) return bits_of(NarrowFloat<10>::decode(value));
    const bool is_signed = kind == cudaChannelFormatKindSigned;
    const int number = is_signed ? int(value << (32 - bits)) >> (32 - bits) : int(value);
    if (!texture.gives_floats) return number;
    return bits_of(std::max(float(number) / float((1 << (bits - is_signed)) - 1), -1.0f));
}

Texel load(const Texture& texture, long x, long y, long z) {
    Texel texel{};
    if (x < 0 || y < 0 || z < 0) {
        std::memcpy(&texel, texture.sampling.borderColor, sizeof(texel));
        return texel;
    }
    const char* element = texture.grid.at(x * texture.element, y, z);
    if (is_checking()) check_access({Address(element), texture.element, Use::kRead});
    const std::size_t step = texture.grid.format.x / 8;
    for (std::size_t i = 0; i * step < texture.element; ++i)
        texel.channels[i] = widen(texture, element + i * step);
    return texel;
}

// The two elements along one axis that a fetch blends. -1 is the border.
struct Neighbours {
    long index[2];
    float second_weight;
};

Neighbours neighbours(const Texture& texture, int axis, float coordinate) {
    const cudaTextureDesc& how = texture.sampling;
    const long size = texture.grid.size[axis];
    cudaTextureAddressMode mode = how.addressMode[axis];
    if (!how.normalizedCoords && mode != cudaAddressModeBorder) mode = cudaAddressModeClamp;
    const auto address = [&](long i) {
        if (mode == cudaAddressModeClamp) return std::clamp(i, 0l, size - 1);
        if (mode == cudaAddressModeBorder) return i >= 0 && i < size ? i : -1;
        const long period = mode == cudaAddressModeWrap ? size : 2 * size;
        i = (i % period + period) % period;
        return i < size ? i : period - 1 - i;
    };
    double x = how.normalizedCoords ? double(coordinate) * size : coordinate;
    x = std::isnan(x) ? 0 : std::clamp(x, -0x1p40, 0x1p40);
    if (how.filterMode == cudaFilterModePoint) return {{address(std::floor(x)), 0}, 0};
    // The weights have 8 bits of fraction.
    x = std::floor((x - 0.5) * 256 + 0.5) / 256;
    const long first = std::floor(x);
    return {{address(first), address(first + 1)}, float(x - first)};
}

}  // namespace

void cunest::cpu::program::forget_textures() {
    for (Texture& texture : textures()) texture.live = false;
}

Texel cunest_check_fetch(cudaTextureObject_t handle, int index) {
    const Texture& texture = texture_in_kernel(handle);
    return std::size_t(index) < texture.grid.size[0] ? load(texture, index, 0, 0) : Texel{};
}

Texel cunest_check_sample(cudaTextureObject_t handle, int axes, float x, float y, float z,
                          int layer) {
    const Texture& texture = texture_in_kernel(handle);
    const float coordinates[] = {x, y, z};
    Neighbours near[3] = {};
    near[2].index[0] = std::clamp<long>(layer, 0, texture.grid.size[2] - 1);
    for (int axis = 0; axis < axes; ++axis)
        near[axis] = neighbours(texture, axis, coordinates[axis]);
    if (texture.sampling.filterMode == cudaFilterModePoint)
        return load(texture, near[0].index[0], near[1].index[0], near[2].index[0]);
    double sums[4] = {};
    for (int corner = 0; corner < 1 << axes; ++corner) {
        double weight = 1;
        long at[3];
        for (int axis = 0; axis < 3; ++axis) {
            const int second = corner >> axis & 1;
            weight *= second ? near[axis].second_weight : 1 - near[axis].second_weight;
            at[axis] = near[axis].index[second];
        }
        // An element that adds nothing need not have been written.
        if (weight == 0) continue;
        const Texel texel = load(texture, at[0], at[1], at[2]);
        for (int i = 0; i < 4; ++i)
            sums[i] += weight * __builtin_bit_cast(float, texel.channels[i]);
    }
    return {{bits_of(sums[0]), bits_of(sums[1]), bits_of(sums[2]), bits_of(sums[3])}};
}

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* handle, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* sampling,
                                    const cudaResourceViewDesc* view) {
    if (const cudaError_t error = status()) return error;
    if (!resource || !sampling) return refuse(cudaErrorInvalidValue);
    if (view) give_up("a texture's cudaResourceViewDesc is not supported");
    if (sampling->sRGB) give_up("sRGB textures are not supported");
    const std::optional<Grid> grid = grid_in(*resource);
    if (!grid) return refuse(cudaErrorInvalidValue);
    const std::size_t element = element_bytes(grid->format);
    if (!element) return refuse(cudaErrorInvalidChannelDescriptor);
    const bool normalized = sampling->readMode == cudaReadModeNormalizedFloat;
    const bool gives_floats = normalized || grid->format.f == cudaChannelFormatKindFloat;
    if (normalized && grid->format.x == 32) return refuse(cudaErrorInvalidNormSetting);
    Texture texture{*resource, *sampling, *grid, element, gives_floats, true};
    if (resource->resType == cudaResourceTypeLinear)
        texture.sampling.filterMode = cudaFilterModePoint;
    if (texture.sampling.filterMode == cudaFilterModeLinear && !gives_floats)
        return refuse(cudaErrorInvalidFilterSetting);
    std::lock_guard guard(device().busy);
    textures().push_back(texture);
    return give(handle, textures().size());
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t handle) {
    std::lock_guard guard(device().busy);
    if (Texture* texture = live_texture(handle)) texture->live = false;
    return status();
}

cudaError_t cudaGetTextureObjectResourceDesc(cudaResourceDesc* resource,
                                             cudaTextureObject_t handle) {
    std::lock_guard guard(device().busy);
    const Texture* texture = live_texture(handle);
    return texture ? give(resource, texture->resource) : refuse(cudaErrorInvalidValue);
}

cudaError_t cudaGetTextureObjectTextureDesc(cudaTextureDesc* sampling, cudaTextureObject_t handle) {
    std::lock_guard guard(device().busy);
    const Texture* texture = live_texture(handle);
    return texture ? give(sampling, texture->sampling) : refuse(cudaErrorInvalidValue);
}
