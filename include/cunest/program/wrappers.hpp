// The calls of the CUDA runtime that cunest must see. The linker sends a program's calls here, from
// all of its files, with one --wrap for each name in wrapped.txt. The includer defines
// `this_unit`.
#pragma once

#include "abi.hpp"

#ifndef __CUDA_ARCH__

// Protected, since a shared library may have a CUDA runtime of its own, which its calls must reach.
// Each macro pastes the name itself: passed on, it could become that of its per-thread twin.
#define CUNEST_WRAPPER extern "C" inline __attribute__((used, visibility("protected")))
#define CUNEST_WRAP(name, parameters)                \
    extern "C" cudaError_t __real_##name parameters; \
    CUNEST_WRAPPER cudaError_t __wrap_##name parameters
#define CUNEST_BEFORE(step, name, parameters, arguments)   \
    extern "C" cudaError_t __real_##name parameters;       \
    CUNEST_WRAPPER cudaError_t __wrap_##name parameters {  \
        cunest::program::step(cunest::program::this_unit); \
        return __real_##name arguments;                    \
    }
// The cause of an error then comes before whatever the program says of it.
#define CUNEST_WAITS(name, parameters, arguments)             \
    extern "C" cudaError_t __real_##name parameters;          \
    CUNEST_WRAPPER cudaError_t __wrap_##name parameters {     \
        const cudaError_t status = __real_##name arguments;   \
        if (!CUNEST_IN_KERNEL) cunest::program::after_wait(); \
        return status;                                        \
    }
#define CUNEST_COPY void *to, const void *from, size_t bytes, cudaMemcpyKind kind
#define CUNEST_SHAPE dim3 grid, dim3 block, void **args, size_t shared, cudaStream_t stream
#define CUNEST_LAUNCH (kernel, grid, block, args, shared, stream)

// clang-format off
CUNEST_BEFORE(before_launch, cudaLaunchKernel, (const void* kernel, CUNEST_SHAPE), CUNEST_LAUNCH)
CUNEST_BEFORE(before_launch, cudaLaunchCooperativeKernel, (const void* kernel, CUNEST_SHAPE), CUNEST_LAUNCH)
CUNEST_BEFORE(before_launch, cudaGraphLaunch, (cudaGraphExec_t graph, cudaStream_t stream), (graph, stream))
// After this one, nothing can be loaded until the capture ends.
CUNEST_BEFORE(attach, cudaStreamBeginCapture, (cudaStream_t stream, cudaStreamCaptureMode mode), (stream, mode))

#ifdef CUNEST_CPU

// What <<<...>>> calls in the emulator.
extern "C" void __real_cunest_check_configure(dim3, dim3, size_t, cudaStream_t);
CUNEST_WRAPPER void __wrap_cunest_check_configure(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    if (!cunest_check_on_device()) cunest::program::before_launch(cunest::program::this_unit);
    __real_cunest_check_configure(grid, block, shared, stream);
}
#define CUNEST_IN_KERNEL cunest_check_on_device()

#else

#define CUNEST_IN_KERNEL false
#if CUDART_VERSION >= 13000
CUNEST_BEFORE(before_launch, __cudaLaunchKernel, (cudaKernel_t kernel, CUNEST_SHAPE), CUNEST_LAUNCH)
CUNEST_BEFORE(before_launch, __cudaLaunchKernel_ptsz, (cudaKernel_t kernel, CUNEST_SHAPE), CUNEST_LAUNCH)
#endif
CUNEST_BEFORE(before_launch, cudaLaunchKernel_ptsz, (const void* kernel, CUNEST_SHAPE), CUNEST_LAUNCH)
CUNEST_BEFORE(before_launch, cudaLaunchCooperativeKernel_ptsz, (const void* kernel, CUNEST_SHAPE), CUNEST_LAUNCH)
CUNEST_BEFORE(before_launch, cudaLaunchKernelExC, (const cudaLaunchConfig_t* config, const void* kernel, void** args), (config, kernel, args))
CUNEST_BEFORE(before_launch, cudaLaunchKernelExC_ptsz, (const cudaLaunchConfig_t* config, const void* kernel, void** args), (config, kernel, args))
CUNEST_BEFORE(before_launch, cudaGraphLaunch_ptsz, (cudaGraphExec_t graph, cudaStream_t stream), (graph, stream))

// After these a kernel may be launched unseen, or where nothing can be loaded.
CUNEST_BEFORE(attach, cudaGetFuncBySymbol, (cudaFunction_t* function, const void* kernel), (function, kernel))
CUNEST_BEFORE(attach, cudaGetKernel, (cudaKernel_t* handle, const void* kernel), (handle, kernel))
CUNEST_BEFORE(attach, cudaStreamBeginCapture_ptsz, (cudaStream_t stream, cudaStreamCaptureMode mode), (stream, mode))

CUNEST_WAITS(cudaStreamSynchronize_ptsz, (cudaStream_t stream), (stream))
CUNEST_WAITS(cudaMemcpy_ptds, (CUNEST_COPY), (to, from, bytes, kind))

#endif

CUNEST_WAITS(cudaDeviceSynchronize, (), ())
CUNEST_WAITS(cudaStreamSynchronize, (cudaStream_t stream), (stream))
CUNEST_WAITS(cudaEventSynchronize, (cudaEvent_t event), (event))
CUNEST_WAITS(cudaMemcpy, (CUNEST_COPY), (to, from, bytes, kind))
// clang-format on

// Memory that closed nests have left in the pool must not make this fail.
CUNEST_WRAP(cudaMalloc, (void** address, size_t bytes)) {
    if (CUNEST_IN_KERNEL) return __real_cudaMalloc(address, bytes);
    cunest::program::attach(cunest::program::this_unit);
    const cudaError_t status = __real_cudaMalloc(address, bytes);
    if (status != cudaErrorMemoryAllocation) return status;
    if (!cunest::program::trim(cunest::program::this_unit)) return status;
    cudaGetLastError();
    return __real_cudaMalloc(address, bytes);
}

CUNEST_WRAP(cudaFree, (void* address)) {
    using cunest::program::Freed;
    const Freed freed = CUNEST_IN_KERNEL ? Freed::kNotOurs : cunest::program::free_block(address);
    if (freed == Freed::kFreed) return cudaSuccess;
#ifndef CUNEST_CPU
    // Only the runtime can set its last error, and it must not be given the address of a mapping.
    if (freed == Freed::kRefused) address = reinterpret_cast<void*>(1);
#endif
    return __real_cudaFree(address);
}

CUNEST_WRAP(cudaFreeAsync, (void* address, cudaStream_t stream)) {
    if (cunest::program::is_in_heap(address)) return __wrap_cudaFree(address);
    return __real_cudaFreeAsync(address, stream);
}

#ifndef CUNEST_CPU
CUNEST_WRAP(cudaFreeAsync_ptsz, (void* address, cudaStream_t stream)) {
    if (cunest::program::is_in_heap(address)) return __wrap_cudaFree(address);
    return __real_cudaFreeAsync_ptsz(address, stream);
}
#endif

CUNEST_WRAP(cudaDeviceReset, ()) {
#ifdef CUNEST_CPU
    // The emulator looks for leaks, so the heap outlasts it.
    const cudaError_t status = __real_cudaDeviceReset();
    cunest::program::reset(cunest::program::this_unit);
    return status;
#else
    cunest::program::reset(cunest::program::this_unit);
    return __real_cudaDeviceReset();
#endif
}

CUNEST_WRAP(cudaDeviceSetLimit, (cudaLimit limit, size_t value)) {
    if (limit != cudaLimitMallocHeapSize) return __real_cudaDeviceSetLimit(limit, value);
    __atomic_store_n(&cunest::program::heap_size_limit(), value, __ATOMIC_RELAXED);
    return cudaSuccess;
}

CUNEST_WRAP(cudaDeviceGetLimit, (size_t* value, cudaLimit limit)) {
    const cudaError_t status = __real_cudaDeviceGetLimit(value, limit);
    const size_t set = __atomic_load_n(&cunest::program::heap_size_limit(), __ATOMIC_RELAXED);
    if (status == cudaSuccess && limit == cudaLimitMallocHeapSize && set) *value = set;
    return status;
}

#undef CUNEST_IN_KERNEL
#undef CUNEST_LAUNCH
#undef CUNEST_SHAPE
#undef CUNEST_COPY
#undef CUNEST_WAITS
#undef CUNEST_BEFORE
#undef CUNEST_WRAP
#undef CUNEST_WRAPPER

#endif
