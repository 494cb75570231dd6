// Tiles of several warps: a part of cooperative_groups.h. As on a GPU, their warps meet through a
// counter in shared memory.
#pragma once

#include "../../atomics.hpp"

namespace cooperative_groups {

// From compute capability 8.0, tiles have memory of their own and do not use this.
template <unsigned kMostThreads = 1024>
struct block_tile_memory {};

template <unsigned kMostThreads>
thread_block this_thread_block(block_tile_memory<kMostThreads>&) {
    return {};
}

template <unsigned kSize>
class wide_tile {
    static constexpr unsigned kWarps = kSize / 32;

    struct Shared {
        unsigned arrivals[1024 / kSize];
        unsigned long long of_warp[32];
    };

public:
    // Every thread of the block makes its tile at once.
    wide_tile() : in_block_(thread_block().thread_rank()) {
        __syncthreads();
        if (thread_rank() == 0) shared().arrivals[meta_group_rank()] = 0;
        __syncthreads();
    }

    static constexpr unsigned size() { return kSize; }
    static constexpr unsigned num_threads() { return kSize; }
    unsigned thread_rank() const { return in_block_ % kSize; }
    unsigned meta_group_rank() const { return in_block_ / kSize; }
    unsigned meta_group_size() const { return (thread_block().size() + kSize - 1) / kSize; }

    void sync() const {
        __syncwarp();
        if (in_block_ % 32 == 0) {
            unsigned* arrivals = &shared().arrivals[meta_group_rank()];
            __threadfence_block();
            const unsigned round = atomicAdd(arrivals, 1) / kWarps;
            while (atomicAdd(arrivals, 0) / kWarps == round) {
            }
            __threadfence_block();
        }
        __syncwarp();
    }

    // The value that the first lane of the tile's warp number `warp` has.
    template <class Value>
    Value from_warp(Value value, unsigned warp) const {
        unsigned long long words[(sizeof(Value) + 7) / 8] = {};
        __builtin_memcpy(words, &value, sizeof(Value));
        for (unsigned long long& word : words) {
            if (in_block_ % 32 == 0) shared().of_warp[in_block_ / 32] = word;
            sync();
            word = shared().of_warp[meta_group_rank() * kWarps + warp];
            sync();
        }
        __builtin_memcpy(&value, words, sizeof(Value));
        return value;
    }

    template <class Value>
    Value shfl(Value value, unsigned rank) const {
        return from_warp(coalesced_group(~0u).shfl(value, rank % 32), rank % kSize / 32);
    }

    int any(int vote) const {
        return coalesced_group(~0u).any(from_warp(__any_sync(~0u, vote), in_block_ % kWarps));
    }
    int all(int vote) const { return !any(!vote); }

private:
    static Shared& shared() {
        __shared__ Shared memory;
        return memory;
    }

    unsigned in_block_;
};

template <unsigned kSize>
void sync(const wide_tile<kSize>& tile) {
    tile.sync();
}

#define CUNEST_CPU_WIDE_TILE(size)                                                               \
    template <class Parent>                                                                      \
    struct thread_block_tile<size, Parent> : wide_tile<size> {                                   \
        thread_block_tile(const wide_tile<size>& tile) : wide_tile<size>(tile) {}                \
        template <class Other>                                                                   \
        thread_block_tile(const thread_block_tile<size, Other>& tile) : wide_tile<size>(tile) {} \
    };                                                                                           \
    template <>                                                                                  \
    inline thread_block_tile<size> tiled_partition<size>(const thread_group&) {                  \
        return wide_tile<size>();                                                                \
    }
CUNEST_CPU_WIDE_TILE(64)
CUNEST_CPU_WIDE_TILE(128)
CUNEST_CPU_WIDE_TILE(256)
CUNEST_CPU_WIDE_TILE(512)
CUNEST_CPU_WIDE_TILE(1024)
#undef CUNEST_CPU_WIDE_TILE

}  // namespace cooperative_groups
