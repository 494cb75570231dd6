// A sharded bump pointer in the place of malloc: about the least that an allocator can do. It frees
// nothing, and is reset between runs.
constexpr unsigned kShards = 128;

struct alignas(128) Shard {
    unsigned long long next;
};
__device__ Shard shards[kShards];

extern "C" __global__ void reset_bump(unsigned long long base, unsigned long long bytes) {
    if (threadIdx.x < kShards) shards[threadIdx.x].next = base + bytes / kShards * threadIdx.x;
}

// For whole warps, with one atomic each.
__device__ void* bump(unsigned size) {
    const unsigned lane = threadIdx.x % 32;
    unsigned end = size;
    for (unsigned step = 1; step < 32; step *= 2) {
        const unsigned below = __shfl_up_sync(~0u, end, step);
        if (lane >= step) end += below;
    }
    unsigned long long start = 0;
    if (lane == 31) start = atomicAdd(&shards[blockIdx.x % kShards].next, (unsigned long long)end);
    return reinterpret_cast<void*>(__shfl_sync(~0u, start, 31) + end - size);
}

#define malloc(size) bump(size)
#define free(block) static_cast<void>(block)
