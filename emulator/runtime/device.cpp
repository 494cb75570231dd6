// Errors, limits, and the one device that a program sees.
#include <cstdio>
#include <utility>

#include "access.hpp"
#include "arrays.hpp"
#include "findings.hpp"
#include "hosted.hpp"
#include "memory.hpp"
#include "order.hpp"
#include "state.hpp"

using namespace cunest::cpu;
using namespace cunest::cpu::program;

namespace {

thread_local cudaError_t last_error = cudaSuccess;
std::atomic<unsigned> device_flags{cudaDeviceMapHost};

// The limits that are only stored and read back, by `cudaLimit`.
std::atomic<std::size_t> other_limits[] = {1024, 1 << 20, 0, 2, 2048, 64, 0};

constexpr int attribute_of(cudaDeviceAttr attribute) {
    switch (attribute) {
#define CUNEST_ANSWER(name, value, answer) \
    case cudaDevAttr##name:                \
        return answer;
        CUNEST_CUDA_ATTRIBUTES(CUNEST_ANSWER)
    }
    return -1;
}

// clang-format off
cudaDeviceProp properties() {
    cudaDeviceProp p{};
    std::snprintf(p.name, sizeof(p.name), is_checking() ? "cunest check" : "cunest CPU");
    p.totalGlobalMem = kDeviceBytes;
#define CUNEST_FIELD(field, name) p.field = attribute_of(cudaDevAttr##name);
    CUNEST_FIELD(sharedMemPerBlock, MaxSharedMemoryPerBlock) CUNEST_FIELD(memPitch, MaxPitch)
    CUNEST_FIELD(totalConstMem, TotalConstantMemory) CUNEST_FIELD(textureAlignment, TextureAlignment)
    CUNEST_FIELD(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor)
    CUNEST_FIELD(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin)
    CUNEST_FIELD(regsPerBlock, MaxRegistersPerBlock) CUNEST_FIELD(warpSize, WarpSize)
    CUNEST_FIELD(regsPerMultiprocessor, MaxRegistersPerMultiprocessor)
    CUNEST_FIELD(maxThreadsPerBlock, MaxThreadsPerBlock) CUNEST_FIELD(maxThreadsDim[0], MaxBlockDimX)
    CUNEST_FIELD(maxThreadsDim[1], MaxBlockDimY) CUNEST_FIELD(maxThreadsDim[2], MaxBlockDimZ)
    CUNEST_FIELD(maxGridSize[0], MaxGridDimX) CUNEST_FIELD(maxGridSize[1], MaxGridDimY)
    CUNEST_FIELD(maxGridSize[2], MaxGridDimZ) CUNEST_FIELD(major, ComputeCapabilityMajor)
    CUNEST_FIELD(cooperativeLaunch, CooperativeLaunch)
    CUNEST_FIELD(minor, ComputeCapabilityMinor) CUNEST_FIELD(multiProcessorCount, MultiProcessorCount)
    CUNEST_FIELD(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor)
    CUNEST_FIELD(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor)
    CUNEST_FIELD(clockRate, ClockRate) CUNEST_FIELD(memoryClockRate, MemoryClockRate)
    CUNEST_FIELD(memoryBusWidth, GlobalMemoryBusWidth) CUNEST_FIELD(l2CacheSize, L2CacheSize)
    CUNEST_FIELD(deviceOverlap, GpuOverlap) CUNEST_FIELD(asyncEngineCount, AsyncEngineCount)
    CUNEST_FIELD(concurrentKernels, ConcurrentKernels) CUNEST_FIELD(canMapHostMemory, CanMapHostMemory)
    CUNEST_FIELD(unifiedAddressing, UnifiedAddressing) CUNEST_FIELD(managedMemory, ManagedMemory)
    CUNEST_FIELD(maxTexture1D, MaxTexture1DWidth)
    CUNEST_FIELD(maxTexture2D[0], MaxTexture2DWidth)
    CUNEST_FIELD(maxTexture2D[1], MaxTexture2DHeight)
    CUNEST_FIELD(maxTexture3D[0], MaxTexture3DWidth)
    CUNEST_FIELD(maxTexture3D[1], MaxTexture3DHeight)
    CUNEST_FIELD(maxTexture3D[2], MaxTexture3DDepth)
    CUNEST_FIELD(maxTexture2DLayered[0], MaxTexture2DLayeredWidth)
    CUNEST_FIELD(maxTexture2DLayered[1], MaxTexture2DLayeredHeight)
    CUNEST_FIELD(maxTexture2DLayered[2], MaxTexture2DLayeredLayers)
    CUNEST_FIELD(surfaceAlignment, SurfaceAlignment)
    CUNEST_FIELD(maxTexture1DLayered[0], MaxTexture1DLayeredWidth)
    CUNEST_FIELD(maxTexture1DLayered[1], MaxTexture1DLayeredLayers)
    CUNEST_FIELD(maxTexture2DGather[0], MaxTexture2DGatherWidth)
    CUNEST_FIELD(maxTexture2DGather[1], MaxTexture2DGatherHeight)
    CUNEST_FIELD(maxTexture3DAlt[0], MaxTexture3DWidthAlt)
    CUNEST_FIELD(maxTexture3DAlt[1], MaxTexture3DHeightAlt)
    CUNEST_FIELD(maxTexture3DAlt[2], MaxTexture3DDepthAlt)
    CUNEST_FIELD(texturePitchAlignment, TexturePitchAlignment)
    CUNEST_FIELD(maxTextureCubemap, MaxTextureCubemapWidth)
    CUNEST_FIELD(maxTextureCubemapLayered[0], MaxTextureCubemapLayeredWidth)
    CUNEST_FIELD(maxTextureCubemapLayered[1], MaxTextureCubemapLayeredLayers)
    CUNEST_FIELD(maxSurface1D, MaxSurface1DWidth)
    CUNEST_FIELD(maxSurface2D[0], MaxSurface2DWidth)
    CUNEST_FIELD(maxSurface2D[1], MaxSurface2DHeight)
    CUNEST_FIELD(maxSurface3D[0], MaxSurface3DWidth)
    CUNEST_FIELD(maxSurface3D[1], MaxSurface3DHeight)
    CUNEST_FIELD(maxSurface3D[2], MaxSurface3DDepth)
    CUNEST_FIELD(maxSurface1DLayered[0], MaxSurface1DLayeredWidth)
    CUNEST_FIELD(maxSurface1DLayered[1], MaxSurface1DLayeredLayers)
    CUNEST_FIELD(maxSurface2DLayered[0], MaxSurface2DLayeredWidth)
    CUNEST_FIELD(maxSurface2DLayered[1], MaxSurface2DLayeredHeight)
    CUNEST_FIELD(maxSurface2DLayered[2], MaxSurface2DLayeredLayers)
    CUNEST_FIELD(maxSurfaceCubemap, MaxSurfaceCubemapWidth)
    CUNEST_FIELD(maxSurfaceCubemapLayered[0], MaxSurfaceCubemapLayeredWidth)
    CUNEST_FIELD(maxSurfaceCubemapLayered[1], MaxSurfaceCubemapLayeredLayers)
    CUNEST_FIELD(maxTexture1DLinear, MaxTexture1DLinearWidth)
    CUNEST_FIELD(maxTexture2DLinear[0], MaxTexture2DLinearWidth)
    CUNEST_FIELD(maxTexture2DLinear[1], MaxTexture2DLinearHeight)
    CUNEST_FIELD(maxTexture2DLinear[2], MaxTexture2DLinearPitch)
    CUNEST_FIELD(maxTexture2DMipmap[0], MaxTexture2DMipmappedWidth)
    CUNEST_FIELD(maxTexture2DMipmap[1], MaxTexture2DMipmappedHeight)
    CUNEST_FIELD(maxTexture1DMipmap, MaxTexture1DMipmappedWidth)
    CUNEST_FIELD(globalL1CacheSupported, GlobalL1CacheSupported)
    CUNEST_FIELD(localL1CacheSupported, LocalL1CacheSupported)
    CUNEST_FIELD(singleToDoublePrecisionPerfRatio, SingleToDoublePrecisionPerfRatio)
    CUNEST_FIELD(computePreemptionSupported, ComputePreemptionSupported)
    CUNEST_FIELD(canUseHostPointerForRegisteredMem, CanUseHostPointerForRegisteredMem)
    CUNEST_FIELD(hostRegisterSupported, HostRegisterSupported)
    CUNEST_FIELD(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock)
    CUNEST_FIELD(concurrentManagedAccess, ConcurrentManagedAccess)
    CUNEST_FIELD(streamPrioritiesSupported, StreamPrioritiesSupported)
    CUNEST_FIELD(memoryPoolsSupported, MemoryPoolsSupported)
    return p;
}
// clang-format on

}  // namespace

cudaError_t cunest::cpu::program::refuse(cudaError_t error) { return last_error = error; }

cudaError_t cunest::cpu::program::give_bytes(void* target, const void* value, std::size_t bytes,
                                             const char* call) {
    if (!target) return refuse(cudaErrorInvalidValue);
    if (is_checking()) check_access({Address(target), bytes, Use::kWrite, call});
    std::memcpy(target, value, bytes);
    return cudaSuccess;
}

cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorName(cudaError_t error) {
#define CUNEST_NAME(name, value, text) \
    if (error == name) return #name;
    CUNEST_CUDA_ERRORS(CUNEST_NAME)
    return "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
#define CUNEST_TEXT(name, value, text) \
    if (error == name) return text;
    CUNEST_CUDA_ERRORS(CUNEST_TEXT)
    return "unrecognized error code";
}

cudaError_t cudaGetDeviceCount(int* count) { return give(count, 1); }
cudaError_t cudaGetDevice(int* index) { return give(index, 0); }
cudaError_t cudaChooseDevice(int* index, const cudaDeviceProp*) { return give(index, 0); }
cudaError_t cudaSetDevice(int index) {
    return index ? refuse(cudaErrorInvalidDevice) : cudaSuccess;
}
cudaError_t cudaGetDeviceFlags(unsigned* flags) { return give(flags, device_flags); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return status(); }
cudaError_t cudaProfilerStart() { return status(); }
cudaError_t cudaProfilerStop() { return status(); }

cudaError_t cudaSetDeviceFlags(unsigned flags) {
    device_flags = flags | cudaDeviceMapHost;
    return status();
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* target, int index) {
    return index ? refuse(cudaErrorInvalidDevice) : give(target, properties());
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int index) {
    if (index) return refuse(cudaErrorInvalidDevice);
    if (attribute_of(attribute) < 0)
        give_up("cudaDeviceGetAttribute has no answer for this attribute");
    return give(value, attribute_of(attribute));
}

// Only NVIDIA's compiler knows what a kernel takes, so every kernel gets the device's limits.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* target, const void* kernel) {
    if (!kernel) return refuse(cudaErrorInvalidDeviceFunction);
    return give(target, {0, 0, 0, 1024, 32, 90, 90, 0, int(device().shared_limit), -1});
}

cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) { return refuse(cudaErrorInvalidDevice); }
cudaError_t cudaDeviceDisablePeerAccess(int) { return refuse(cudaErrorInvalidDevice); }

cudaError_t cudaDeviceCanAccessPeer(int* can, int index, int peer) {
    return index || peer ? refuse(cudaErrorInvalidDevice) : give(can, 0);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    if (least) give(least, 0);
    if (greatest) give(greatest, -5);
    return status();
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
    if (const cudaError_t error = status()) return error;
    if (unsigned(limit) >= std::size(other_limits)) return refuse(cudaErrorUnsupportedLimit);
    if (limit != cudaLimitMallocHeapSize) {
        other_limits[limit] = value;
    } else if (device().heap_in_use) {
        return refuse(cudaErrorInvalidValue);
    } else {
        // The driver rounds a request up.
        device().heap_limit =
            std::clamp<size_t>((value + 0xffff) & ~size_t(0xffff), 4 << 20, 2 * kDeviceBytes);
    }
    return cudaSuccess;
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
    if (unsigned(limit) >= std::size(other_limits)) return refuse(cudaErrorUnsupportedLimit);
    return give(value,
                limit == cudaLimitMallocHeapSize ? device().heap_limit : other_limits[limit]);
}

cudaError_t cudaDeviceSynchronize() {
    if (on_device())
        give_up("cudaDeviceSynchronize in a kernel, which CUDA 12 removed, is not supported");
    std::lock_guard guard(device().busy);
    host_waits_for_all();
    return waited(status());
}

cudaError_t cudaDeviceReset() {
    std::lock_guard guard(device().busy);
    host_waits_for_all();
    report_leaks();
    forget_arrays();
    forget_textures();
    release_all(__func__);
    forget_streams();
    device().heap_limit = kDefaultHeap;
    device().heap_in_use = false;
    device().sticky = last_error = cudaSuccess;
    mute_findings(false);
    return waited(cudaSuccess);
}
