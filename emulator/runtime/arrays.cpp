#include "arrays.hpp"

#include <cstdio>
#include <map>
#include <utility>

#include "findings.hpp"
#include "memory.hpp"

using namespace cunest::cpu;
using namespace cunest::cpu::program;

namespace {

struct Array {
    Grid grid;
    cudaExtent extent;
    unsigned flags;
};

// Guarded by `device().busy`.
auto& arrays() { return forever<std::map<cudaArray_const_t, Array>>(); }

std::optional<Array> find_array(cudaArray_const_t handle) {
    std::lock_guard guard(device().busy);
    const auto entry = arrays().find(handle);
    return entry == arrays().end() ? std::nullopt : std::optional(entry->second);
}

bool is_possible(cudaExtent extent, bool layered) {
    const auto [width, height, depth] = extent;
    if (layered) return width && depth && width <= 32768 && height <= 32768 && depth <= 2048;
    if (depth) return width && height && std::max({width, height, depth}) <= 16384;
    return width && width <= 131072 && height <= 65536;
}

cudaError_t make_array(cudaArray_t* target, const cudaChannelFormatDesc* format, cudaExtent extent,
                       unsigned flags, const char* call = __builtin_FUNCTION()) {
    if (const cudaError_t error = status()) return error;
    if (flags & cudaArrayCubemap) give_up("cubemap arrays are not supported");
    if (const cudaError_t error = give(target, nullptr, call)) return error;
    if (!format || !is_possible(extent, flags & cudaArrayLayered))
        return refuse(cudaErrorInvalidValue);
    const std::size_t pitch = extent.width * element_bytes(*format);
    if (!pitch) return refuse(cudaErrorInvalidChannelDescriptor);
    const std::size_t height = std::max<std::size_t>(extent.height, 1);
    const std::size_t depth = std::max<std::size_t>(extent.depth, 1);
    char* start = static_cast<char*>(allocate(Space::kDevice, pitch * height * depth, 256, call));
    if (!start) return refuse(cudaErrorMemoryAllocation);
    *target = reinterpret_cast<cudaArray_t>(start);
    std::lock_guard guard(device().busy);
    arrays()[*target] = {{start, *format, {extent.width, height, depth}, pitch}, extent, flags};
    return cudaSuccess;
}

// `at.x` and `extent.width` are in bytes.
bool holds(const Grid& grid, cudaPos at, cudaExtent extent, const char* call) {
    const auto fits = [&](const char* unit, std::size_t first, std::size_t count, std::size_t all) {
        if (first <= all && count <= all - first) return true;
        char reason[160];
        std::snprintf(reason, sizeof(reason), "%zu %s from offset %zu, where there are %zu", count,
                      unit, first, all);
        Finding("out-of-bounds", "array-region").text("call", call).text("reason", reason);
        return false;
    };
    return fits("bytes of a row", at.x, extent.width, grid.pitch) &&
           fits("rows", at.y, extent.height, grid.size[1]) &&
           fits("slices", at.z, extent.depth, grid.size[2]);
}

// One end of a copy. It is false if the copy leaves the array.
struct Region {
    char* start = nullptr;
    std::size_t pitch = 0;

    explicit operator bool() const { return start; }
};

Region rectangle(cudaArray_const_t array, size_t x, size_t y, size_t width, size_t height,
                 const char* call = __builtin_FUNCTION()) {
    const std::optional<Grid> grid = grid_of(array);
    if (!grid || !holds(*grid, {x, y, 0}, {width, height, 1}, call)) return {};
    return {grid->at(x, y), grid->pitch};
}

// For a copy of a number of bytes, which may cross rows. The array's block bounds it.
Region run_from(cudaArray_const_t array, size_t x, size_t y,
                const char* call = __builtin_FUNCTION()) {
    return rectangle(array, x, y, 1, 1, call);
}

cudaError_t invalid() { return refuse(cudaErrorInvalidValue); }

}  // namespace

namespace cunest::cpu::program {

std::size_t element_bytes(const cudaChannelFormatDesc& format) {
    const auto [x, y, z, w, kind] = format;
    const bool sized = x == 32 || x == 16 || (x == 8 && kind != cudaChannelFormatKindFloat);
    const bool even = (y == 0 || y == x) && (z == 0 || z == y) && w == z;
    return sized && even && unsigned(kind) <= cudaChannelFormatKindFloat ? (x + y + z + w) / 8 : 0;
}

std::optional<Grid> grid_of(cudaArray_const_t handle) {
    const std::optional<Array> array = find_array(handle);
    return array ? std::optional(array->grid) : std::nullopt;
}

std::optional<cudaMemcpy3DParms> without_arrays(const cudaMemcpy3DParms* copy, const char* call) {
    if (!copy) return std::nullopt;
    cudaMemcpy3DParms plain = *copy;
    std::size_t element = 0;
    const auto replace = [&](cudaArray_t& array, cudaPos& at, cudaPitchedPtr& memory) {
        if (!array) return true;
        const std::optional<Grid> grid = grid_of(std::exchange(array, nullptr));
        if (!grid || memory.ptr) return false;
        if (element && element != element_bytes(grid->format)) return false;
        element = element_bytes(grid->format);
        at.x *= element;
        plain.extent.width = copy->extent.width * element;
        memory = {grid->start, grid->pitch, grid->size[0], grid->size[1]};
        return holds(*grid, at, plain.extent, call);
    };
    const bool good = replace(plain.srcArray, plain.srcPos, plain.srcPtr) &&
                      replace(plain.dstArray, plain.dstPos, plain.dstPtr);
    return good ? std::optional(plain) : std::nullopt;
}

void forget_arrays() { arrays().clear(); }

}  // namespace cunest::cpu::program

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                            cudaChannelFormatKind kind) {
    return {x, y, z, w, kind};
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width,
                            size_t height, unsigned flags) {
    return make_array(array, format, {width, height, 0}, flags);
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format,
                              cudaExtent extent, unsigned flags) {
    return make_array(array, format, extent, flags);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
    if (array && !grid_of(array)) return report_bad_free(Address(array), __func__), invalid();
    return cudaFree(array);
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* format, cudaArray_const_t array) {
    const std::optional<Grid> grid = grid_of(array);
    return grid ? give(format, grid->format) : refuse(cudaErrorInvalidResourceHandle);
}

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags,
                             cudaArray_t handle) {
    const std::optional<Array> array = find_array(handle);
    if (!array) return refuse(cudaErrorInvalidResourceHandle);
    if (format) give(format, array->grid.format);
    if (extent) give(extent, array->extent);
    if (flags) give(flags, array->flags);
    return status();
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t array, size_t x, size_t y, const void* from,
                                size_t pitch, size_t width, size_t height, cudaMemcpyKind kind) {
    const Region to = rectangle(array, x, y, width, height);
    return to ? cudaMemcpy2D(to.start, to.pitch, from, pitch, width, height, kind) : invalid();
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t array, size_t x, size_t y, const void* from,
                                     size_t pitch, size_t width, size_t height, cudaMemcpyKind kind,
                                     cudaStream_t stream) {
    const Region to = rectangle(array, x, y, width, height);
    if (!to) return invalid();
    return cudaMemcpy2DAsync(to.start, to.pitch, from, pitch, width, height, kind, stream);
}

cudaError_t cudaMemcpy2DFromArray(void* to, size_t pitch, cudaArray_const_t array, size_t x,
                                  size_t y, size_t width, size_t height, cudaMemcpyKind kind) {
    const Region from = rectangle(array, x, y, width, height);
    return from ? cudaMemcpy2D(to, pitch, from.start, from.pitch, width, height, kind) : invalid();
}

cudaError_t cudaMemcpy2DFromArrayAsync(void* to, size_t pitch, cudaArray_const_t array, size_t x,
                                       size_t y, size_t width, size_t height, cudaMemcpyKind kind,
                                       cudaStream_t stream) {
    const Region from = rectangle(array, x, y, width, height);
    if (!from) return invalid();
    return cudaMemcpy2DAsync(to, pitch, from.start, from.pitch, width, height, kind, stream);
}

cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t target, size_t to_x, size_t to_y,
                                     cudaArray_const_t source, size_t from_x, size_t from_y,
                                     size_t width, size_t height, cudaMemcpyKind kind) {
    const Region to = rectangle(target, to_x, to_y, width, height);
    const Region from = rectangle(source, from_x, from_y, width, height);
    if (!to || !from) return invalid();
    return cudaMemcpy2D(to.start, to.pitch, from.start, from.pitch, width, height, kind);
}

cudaError_t cudaMemcpyToArray(cudaArray_t array, size_t x, size_t y, const void* from, size_t bytes,
                              cudaMemcpyKind kind) {
    const Region to = run_from(array, x, y);
    return to ? cudaMemcpy(to.start, from, bytes, kind) : invalid();
}

cudaError_t cudaMemcpyToArrayAsync(cudaArray_t array, size_t x, size_t y, const void* from,
                                   size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    const Region to = run_from(array, x, y);
    return to ? cudaMemcpyAsync(to.start, from, bytes, kind, stream) : invalid();
}

cudaError_t cudaMemcpyFromArray(void* to, cudaArray_const_t array, size_t x, size_t y, size_t bytes,
                                cudaMemcpyKind kind) {
    const Region from = run_from(array, x, y);
    return from ? cudaMemcpy(to, from.start, bytes, kind) : invalid();
}

cudaError_t cudaMemcpyFromArrayAsync(void* to, cudaArray_const_t array, size_t x, size_t y,
                                     size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    const Region from = run_from(array, x, y);
    return from ? cudaMemcpyAsync(to, from.start, bytes, kind, stream) : invalid();
}
