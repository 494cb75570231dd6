// The CUDA driver's functions. They are found at run time, so cunest builds with no CUDA toolkit.
#pragma once

#include <vector>

#include "device.hpp"

namespace cunest::core {

// Each is the symbol of that name in libcuda, and gives a CUresult. Contexts, events, modules and
// functions are `void*`. To these symbols, stream 0 is the legacy stream.
// clang-format off
#define CUNEST_DRIVER_CALLS(X)                                                                    \
    X(cuInit, u32) X(cuDriverGetVersion, int*) X(cuGetErrorString, int, const char**)             \
    X(cuDeviceGetCount, int*) X(cuDeviceGet, int*, int) X(cuDeviceGetName, char*, int, int)       \
    X(cuDeviceGetAttribute, int*, int, int) X(cuDeviceTotalMem_v2, u64*, int)                     \
    X(cuDevicePrimaryCtxRetain, void**, int) X(cuCtxGetDevice, int*) X(cuCtxSynchronize, void)    \
    X(cuCtxGetCurrent, void**) X(cuCtxSetCurrent, void*) X(cuCtxRecordEvent, void*, void*)        \
    X(cuCtxPushCurrent_v2, void*) X(cuCtxPopCurrent_v2, void**)                                   \
    X(cuThreadExchangeStreamCaptureMode, int*) X(cuStreamIsCapturing, Stream, int*)               \
    X(cuStreamCreate, Stream*, u32) X(cuStreamGetCtx, Stream, void**)                             \
    X(cuStreamSynchronize, Stream) X(cuStreamWaitEvent, Stream, void*, u32)                       \
    X(cuEventCreate, void**, u32) X(cuEventRecord, void*, Stream) X(cuEventQuery, void*)          \
    X(cuMemGetAllocationGranularity, u64*, const void*, int) X(cuMemGetInfo_v2, u64*, u64*)       \
    X(cuMemAddressReserve, u64*, u64, u64, u64, u64) X(cuMemCreate, u64*, u64, const void*, u64)  \
    X(cuMemMap, u64, u64, u64, u64, u64) X(cuMemSetAccess, u64, u64, const void*, u64)            \
    X(cuMemRelease, u64) X(cuMemUnmap, u64, u64) X(cuMemHostAlloc, char**, u64, u32)              \
    X(cuMemcpyHtoDAsync_v2, u64, u64, u64, Stream) X(cuMemcpyDtoHAsync_v2, u64, u64, u64, Stream) \
    X(cuMemcpyDtoDAsync_v2, u64, u64, u64, Stream) X(cuPointerGetAttribute, int*, int, u64)       \
    X(cuMemsetD8Async, u64, u8, u64, Stream) X(cuMemsetD32Async, u64, u32, u64, Stream)           \
    X(cuModuleLoadData, void**, const void*) X(cuModuleUnload, void*)                             \
    X(cuModuleGetFunction, const void**, void*, const char*)                                      \
    X(cuModuleGetGlobal_v2, u64*, u64*, void*, const char*)                                       \
    X(cuFuncGetAttribute, int*, int, const void*) X(cuFuncSetAttribute, const void*, int, int)    \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int*, const void*, int, u64)                   \
    X(cuMemAddressFree, u64, u64) X(cuDevicePrimaryCtxRelease_v2, int)                            \
    X(cuCtxGetLimit, u64*, int) X(cuCtxSetLimit, int, u64)                                        \
    X(cuGraphCreate, void**, u32) X(cuGraphDestroy, void*) X(cuGraphExecDestroy, void*)           \
    X(cuGraphAddKernelNode_v2, void**, void*, void* const*, u64, const void*)                     \
    X(cuGraphAddMemsetNode, void**, void*, void* const*, u64, const void*, void*)                 \
    X(cuGraphAddDependencies, void*, void* const*, void* const*, u64)                             \
    X(cuGraphKernelNodeSetAttribute, void*, int, void*) X(cuGraphUpload, void*, Stream)           \
    X(cuGraphInstantiateWithFlags, void**, void*, u64) X(cuGraphLaunch, void*, Stream)            \
    X(cuLaunchKernel, const void*, u32, u32, u32, u32, u32, u32, u32, Stream, void**, const void**)
// clang-format on

struct Driver {
#define CUNEST_MEMBER(name, ...) int (*name)(__VA_ARGS__) = nullptr;  // if the driver is too old
    CUNEST_DRIVER_CALLS(CUNEST_MEMBER)
#undef CUNEST_MEMBER

    // The machine's driver, started. Nothing if there is none, or if it finds no GPU.
    static std::optional<Driver> load();

    int version() const {
        int number = 0;
        return cuDriverGetVersion(&number) ? 0 : number;  // 13000 for CUDA 13.0
    }
    // The name, memory and compute capability of each.
    std::vector<Properties> gpus() const;
    // The number of the GPU of this thread's current context, or 0.
    int current_gpu() const {
        int device;
        return cuCtxGetDevice(&device) ? 0 : device;
    }
};

std::unique_ptr<Device> open_gpu(const Driver& driver, int index);

[[noreturn]] void refuse_after_fork();

}  // namespace cunest::core
