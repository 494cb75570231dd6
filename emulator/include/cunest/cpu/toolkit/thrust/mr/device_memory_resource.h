// Thrust's algorithms run on the host here, but its containers must be in CUDA's memory.
#pragma once

#include <cuda_runtime.h>
#include <thrust/detail/config.h>
#include <thrust/mr/fancy_pointer_resource.h>
#include <thrust/system/cpp/memory_resource.h>

#include <new>

namespace cunest::cpu {

template <cudaMemoryType kType>
struct ThrustResource final : thrust::mr::memory_resource<> {
    void* do_allocate(size_t bytes, size_t) override {
        void* p = nullptr;
        const cudaError_t error = kType == cudaMemoryTypeDevice    ? cudaMalloc(&p, bytes)
                                  : kType == cudaMemoryTypeManaged ? cudaMallocManaged(&p, bytes)
                                                                   : cudaMallocHost(&p, bytes);
        if (error) throw std::bad_alloc();
        return p;
    }

    void do_deallocate(void* p, size_t, size_t) noexcept override {
        kType == cudaMemoryTypeHost ? cudaFreeHost(p) : cudaFree(p);
    }
};

}  // namespace cunest::cpu

THRUST_NAMESPACE_BEGIN

using device_memory_resource =
    mr::fancy_pointer_resource<cunest::cpu::ThrustResource<cudaMemoryTypeDevice>,
                               cpp::pointer<void>>;
using universal_memory_resource =
    mr::fancy_pointer_resource<cunest::cpu::ThrustResource<cudaMemoryTypeManaged>,
                               cpp::universal_pointer<void>>;
using universal_host_pinned_memory_resource =
    mr::fancy_pointer_resource<cunest::cpu::ThrustResource<cudaMemoryTypeHost>,
                               cpp::universal_pointer<void>>;

THRUST_NAMESPACE_END
