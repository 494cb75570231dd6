// The heap's workloads. They call plain malloc and free, so one source serves every allocator.
using Address = unsigned long long;

__device__ unsigned thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ unsigned hash(unsigned x) {
    x = (x ^ x >> 16) * 0x7feb352du;
    x = (x ^ x >> 15) * 0x846ca68bu;
    return x ^ x >> 16;
}

// Size 0 is the mixed workload.
__device__ unsigned size_for(unsigned size) {
    return size ? size : 16 << hash(thread_number()) % 9;
}

__device__ void stamp(void* block, unsigned size, unsigned tag) {
    for (unsigned i = 0; i < size / 16; ++i) static_cast<uint4*>(block)[i] = {tag, i, ~tag, size};
}

__device__ bool is_stamped(const void* block, unsigned size, unsigned tag) {
    bool whole = block != nullptr;
    for (unsigned i = 0; whole && i < size / 16; ++i) {
        const uint4 found = static_cast<const uint4*>(block)[i];
        whole = found.x == tag && found.y == i && found.z == ~tag && found.w == size;
    }
    return whole;
}

template <bool kVerify>
__device__ void churn_rounds(Address* faults) {
    const unsigned thread = thread_number();
    void* last = nullptr;
    unsigned last_size = 0;
    for (unsigned round = 0; round <= 32; ++round) {
        const unsigned tag = thread * 33 + round, size = 16 << hash(tag) % 6;
        void* block = round < 32 ? malloc(size) : nullptr;
        if (block) *static_cast<volatile unsigned*>(block) = tag;
        if (kVerify && block) stamp(block, size, tag);
        if (kVerify && round && !is_stamped(last, last_size, tag - 1)) atomicAdd(faults, 1ull);
        if (last) free(last);
        last = block;
        last_size = size;
    }
}

extern "C" {

__global__ void allocate_all(Address* blocks, unsigned size) {
    blocks[thread_number()] = Address(malloc(size_for(size)));
}

__global__ void bare_malloc(void** blocks, size_t size) { blocks[thread_number()] = malloc(size); }

__global__ void free_all(Address* blocks) {
    if (void* block = reinterpret_cast<void*>(blocks[thread_number()])) free(block);
}

__global__ void free_some(Address* blocks, unsigned one_in) {
    if (hash(~thread_number()) % one_in) return;
    free(reinterpret_cast<void*>(blocks[thread_number()]));
    blocks[thread_number()] = 0;
}

__global__ void stamp_all(Address* blocks, unsigned size) {
    if (void* block = reinterpret_cast<void*>(blocks[thread_number()]))
        stamp(block, size_for(size), thread_number());
}

__global__ void verify_all(Address* blocks, Address* faults, unsigned size) {
    const void* block = reinterpret_cast<void*>(blocks[thread_number()]);
    if (!is_stamped(block, size_for(size), thread_number())) atomicAdd(faults, 1ull);
}

__global__ void churn() { churn_rounds<false>(nullptr); }
__global__ void verify_churn(Address* faults) { churn_rounds<true>(faults); }
}
