// The CUDA runtime's calls that allocate, free and describe memory.
#include <map>

#include "access.hpp"
#include "findings.hpp"
#include "hosted.hpp"
#include "image.hpp"
#include "memory.hpp"
#include "order.hpp"
#include "state.hpp"

using namespace cunest::cpu;
using namespace cunest::cpu::program;

namespace {

constexpr std::size_t kPitchUnit = 512;

cudaError_t allocate_rows(void** target, std::size_t* pitch, std::size_t width, std::size_t rows,
                          const char* call) {
    const std::size_t row = (width + kPitchUnit - 1) / kPitchUnit * kPitchUnit;
    std::size_t bytes;
    if (row < width || __builtin_mul_overflow(row, rows, &bytes)) bytes = ~std::size_t(0);
    if (const cudaError_t error = give(pitch, row, call)) return error;
    return allocate_into(target, Space::kDevice, bytes, call);
}

cudaMemoryType type_at(Address p) {
    if (const std::optional<Space> space = allocated_in(p)) {
        constexpr cudaMemoryType kTypes[] = {cudaMemoryTypeDevice, cudaMemoryTypeUnregistered,
                                             cudaMemoryTypeManaged, cudaMemoryTypeHost};
        return kTypes[int(*space)];
    }
    if (image.managed.find(p)) return cudaMemoryTypeManaged;
    if (image.device.find(p)) return cudaMemoryTypeDevice;
    return is_registered(p, 1) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
}

// Advice changes nothing here, but it is refused for memory that is not managed.
cudaError_t advise(const void* p) {
    if (const cudaError_t error = status()) return error;
    return type_at(Address(p)) == cudaMemoryTypeManaged ? cudaSuccess
                                                        : refuse(cudaErrorInvalidValue);
}

}  // namespace

cudaError_t cunest::cpu::program::allocate_into(void** target, Space space, std::size_t bytes,
                                                const char* call) {
    if (const cudaError_t error = status()) return error;
    if (!target) report_null({0, sizeof(void*), Use::kWrite, call});
    if (const cudaError_t error = give(target, nullptr, call); error || !bytes) return error;
    *target =
        on_device() ? allocate(Space::kHeap, bytes, 16, call) : allocate(space, bytes, 256, call);
    return *target ? cudaSuccess : refuse(cudaErrorMemoryAllocation);
}

cudaError_t cunest::cpu::program::free_from(void* p, std::initializer_list<Space> spaces,
                                            const char* call) {
    if (const cudaError_t error = status(); error || !p) return error;
    std::unique_lock guard(device().busy, std::defer_lock);
    if (!on_device()) guard.lock(), print_kernel_output();
    const bool freed = on_device() ? release(p, {Space::kHeap}, call) : release(p, spaces, call);
    if (guard && freed) guard.unlock(), leave_pool(Address(p));
    return freed ? cudaSuccess : refuse(cudaErrorInvalidValue);
}

void cunest::cpu::program::report_leaks() {
    struct Leak {
        const Block* first;
        std::size_t blocks, bytes;
    };
    if (!is_checking()) return;
    std::vector<Block> blocks = live_blocks();
    for (const Block& block : live_arena_blocks()) blocks.push_back(block);
    std::map<const Site*, Leak> leaks;
    for (const Block& block : blocks) {
        Leak& leak = leaks.try_emplace(block.allocated, Leak{&block, 0, 0}).first->second;
        ++leak.blocks;
        leak.bytes += block.size;
    }
    for (const Block& block : blocks) {
        const Leak& leak = leaks[block.allocated];
        if (leak.first != &block) continue;
        Finding("leak", "never-freed", block.allocated)
            .block(block)
            .number("blocks", leak.blocks)
            .number("bytes", leak.bytes);
    }
}

cudaError_t cudaMalloc(void** p, size_t bytes) {
    return allocate_into(p, Space::kDevice, bytes, __func__);
}

cudaError_t cudaMallocManaged(void** p, size_t bytes, unsigned flags) {
    if (flags != cudaMemAttachGlobal && flags != cudaMemAttachHost) {
        return refuse(cudaErrorInvalidValue);
    }
    return allocate_into(p, Space::kManaged, bytes, __func__);
}

cudaError_t cudaMallocPitch(void** p, size_t* pitch, size_t width, size_t height) {
    return allocate_rows(p, pitch, width, height, __func__);
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* p, cudaExtent extent) {
    if (const cudaError_t error = give(p, {nullptr, 0, extent.width, extent.height})) return error;
    return allocate_rows(&p->ptr, &p->pitch, extent.width, extent.height * extent.depth, __func__);
}

cudaError_t cudaMallocHost(void** p, size_t bytes) {
    return allocate_into(p, Space::kPinned, bytes, __func__);
}

cudaError_t cudaHostAlloc(void** p, size_t bytes, unsigned flags) {
    if (flags > 7) return refuse(cudaErrorInvalidValue);
    return allocate_into(p, Space::kPinned, bytes, flags ? __func__ : "cudaMallocHost");
}

cudaError_t cudaFree(void* p) {
    if (p) host_waits_for_all();
    return free_from(p, {Space::kDevice, Space::kManaged}, __func__);
}

cudaError_t cudaFreeHost(void* p) {
    if (p) host_waits_for_all();
    return free_from(p, {Space::kPinned}, __func__);
}

cudaError_t cudaHostRegister(void* p, size_t bytes, unsigned) {
    if (const cudaError_t error = status()) return error;
    if (!p || !bytes || cuda_memory.holds(Address(p))) return refuse(cudaErrorInvalidValue);
    return register_host({Address(p), bytes}) ? cudaSuccess
                                              : refuse(cudaErrorHostMemoryAlreadyRegistered);
}

cudaError_t cudaHostUnregister(void* p) {
    if (const cudaError_t error = status()) return error;
    return unregister_host(Address(p)) ? cudaSuccess : refuse(cudaErrorHostMemoryNotRegistered);
}

cudaError_t cudaHostGetDevicePointer(void** target, void* host, unsigned flags) {
    if (flags || type_at(Address(host)) != cudaMemoryTypeHost) return refuse(cudaErrorInvalidValue);
    return give(target, host);
}

cudaError_t cudaMemGetInfo(size_t* spare, size_t* total) {
    if (const cudaError_t error = give(total, kDeviceBytes)) return error;
    return give(spare, kDeviceBytes - bytes_in_use(Space::kDevice));
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* p) {
    const cudaMemoryType type = type_at(Address(p));
    void* const self = const_cast<void*>(p);
    if (type == cudaMemoryTypeUnregistered) return give(attributes, {type, -2, nullptr, self});
    return give(attributes, {type, 0, self, type == cudaMemoryTypeDevice ? nullptr : self});
}

cudaError_t cudaMemPrefetchAsync(const void* p, size_t, cudaMemLocation, unsigned, cudaStream_t) {
    return advise(p);
}

cudaError_t cudaMemAdvise(const void* p, size_t, cudaMemoryAdvise, cudaMemLocation) {
    return advise(p);
}

cudaError_t cudaStreamAttachMemAsync(cudaStream_t, void* p, size_t, unsigned) { return advise(p); }
