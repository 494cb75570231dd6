// Stream-ordered allocation and its pools. A pool keeps nothing back, so it only counts.
#include "findings.hpp"
#include "graphs.hpp"
#include "image.hpp"
#include "memory.hpp"
#include "order.hpp"

using namespace cunest::cpu;
using namespace cunest::cpu::program;

namespace {

struct Pool {
    Word most = 0;  // or 0 for no limit
    Word threshold = 0, highest[2] = {};
    int reuses[3] = {1, 1, 1};
    Word used = 0;
};

const cudaMemPool_t kDefaultPool = cudaMemPool_t(0x1000);

struct Pools {
    std::mutex lock;
    std::map<cudaMemPool_t, Pool> all{{kDefaultPool, {}}};
    cudaMemPool_t current = kDefaultPool, last = kDefaultPool;
    std::map<Address, std::pair<cudaMemPool_t, Word>> blocks;
};

Pools& pools() { return forever<Pools>(); }

template <class Use>
cudaError_t with_pool(cudaMemPool_t handle, Use use) {
    std::lock_guard guard(pools().lock);
    const auto found = pools().all.find(handle);
    return found == pools().all.end() ? refuse(cudaErrorInvalidValue) : use(found->second);
}

// Work in other streams must not overlap the allocation or the free, as if they wrote the block.
void use_in_stream(void* p, cudaStream_t stream, bool frees, const char* call) {
    const std::optional<Block> block = on_device() ? std::nullopt : block_near(Address(p));
    if (!block || block->freed || block->start != Address(p)) return;
    std::lock_guard guard(device().busy);
    Operation(stream, call, here()).use({block->start, block->size, Use::kWrite, call}, frees);
}

cudaError_t check_stream(cudaStream_t stream) {
    if (is_capturing(stream))
        give_up("allocating or freeing in a captured stream is not supported");
    return stream_exists(stream) ? cudaSuccess : refuse(cudaErrorInvalidResourceHandle);
}

cudaError_t allocate_from(cudaMemPool_t handle, void** p, size_t bytes, cudaStream_t stream,
                          const char* call = __builtin_FUNCTION()) {
    if (const cudaError_t error = check_stream(stream)) return error;
    const cudaError_t error = with_pool(handle, [&](Pool& pool) {
        if (pool.most && bytes > pool.most - pool.used) return refuse(cudaErrorMemoryAllocation);
        const cudaError_t error = allocate_into(p, Space::kDevice, bytes, call);
        if (error || !bytes) return error;
        pool.used += bytes, pools().blocks[Address(*p)] = {handle, bytes};
        for (Word& highest : pool.highest) highest = std::max(highest, pool.used);
        return cudaSuccess;
    });
    if (!error) use_in_stream(*p, stream, false, call);
    return error;
}

}  // namespace

void cunest::cpu::program::leave_pool(Address p) {
    std::lock_guard guard(pools().lock);
    const auto block = pools().blocks.extract(p);
    const auto pool = block ? pools().all.find(block.mapped().first) : pools().all.end();
    if (pool != pools().all.end()) pool->second.used -= block.mapped().second;
}

cudaError_t cudaMallocAsync(void** p, size_t bytes, cudaStream_t stream) {
    return allocate_from(pools().current, p, bytes, stream);
}

cudaError_t cudaMallocFromPoolAsync(void** p, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
    return allocate_from(pool, p, bytes, stream);
}

cudaError_t cudaFreeAsync(void* p, cudaStream_t stream) {
    if (const cudaError_t error = check_stream(stream)) return error;
    use_in_stream(p, stream, true, __func__);
    return free_from(p, {Space::kDevice}, __func__);
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
    return device ? refuse(cudaErrorInvalidDevice) : give(pool, kDefaultPool);
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
    return device ? refuse(cudaErrorInvalidDevice) : give(pool, pools().current);
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool) {
    if (device) return refuse(cudaErrorInvalidDevice);
    return with_pool(pool, [&](Pool&) { return pools().current = pool, cudaSuccess; });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
    if (!properties || properties->allocType != cudaMemAllocationTypePinned) {
        return refuse(cudaErrorInvalidValue);
    }
    if (properties->location.type != cudaMemLocationTypeDevice) {
        give_up("a memory pool that is not on the device is not supported");
    }
    std::lock_guard guard(pools().lock);
    pools().last = cudaMemPool_t(Address(pools().last) + 16);
    pools().all[pools().last].most = properties->maxSize;
    return give(pool, pools().last);
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
    std::lock_guard guard(pools().lock);
    if (pool == kDefaultPool || !pools().all.erase(pool)) return refuse(cudaErrorInvalidValue);
    if (pools().current == pool) pools().current = kDefaultPool;
    return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
    return with_pool(handle, [&](Pool& pool) {
        const bool is_highest =
            attribute == cudaMemPoolAttrReservedMemHigh || attribute == cudaMemPoolAttrUsedMemHigh;
        if (value && unsigned(attribute - 1) < std::size(pool.reuses)) {
            pool.reuses[attribute - 1] = *static_cast<int*>(value);
        } else if (value && attribute == cudaMemPoolAttrReleaseThreshold) {
            pool.threshold = *static_cast<Word*>(value);
        } else if (value && is_highest && *static_cast<Word*>(value) == 0) {
            pool.highest[attribute == cudaMemPoolAttrUsedMemHigh] = pool.used;
        } else {
            return refuse(cudaErrorInvalidValue);
        }
        return cudaSuccess;
    });
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
    return with_pool(handle, [&, call = __func__](Pool& pool) {
        const Word sizes[] = {pool.threshold, pool.used, pool.highest[0], pool.used,
                              pool.highest[1]};
        if (const unsigned at = attribute - 1; at < std::size(pool.reuses)) {
            return give(static_cast<int*>(value), pool.reuses[at], call);
        }
        const unsigned at = attribute - cudaMemPoolAttrReleaseThreshold;
        if (at >= std::size(sizes)) return refuse(cudaErrorInvalidValue);
        return give(static_cast<Word*>(value), sizes[at], call);
    });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t) {
    return with_pool(pool, [](Pool&) { return cudaSuccess; });
}
