// Cooperative groups: grids, blocks and parts of a warp.
#pragma once

#include "../warp.hpp"

namespace cooperative_groups {

// A whole block, or some lanes of one warp.
class thread_group {
public:
    void sync(unsigned line = __builtin_LINE()) const {
        lanes_ ? __syncwarp(lanes_) : __syncthreads(line);
    }
    unsigned size() const { return lanes_ ? __popc(lanes_) : blockDim.x * blockDim.y * blockDim.z; }
    unsigned num_threads() const { return size(); }
    unsigned thread_rank() const {
        if (lanes_) return __popc(lanes_ & ((1u << cunest_cpu_lane()) - 1));
        return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }

protected:
    explicit thread_group(unsigned lanes) : lanes_(lanes) {}

    unsigned lanes_;
};

struct thread_block : thread_group {
    thread_block() : thread_group(0) {}
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 group_dim() { return blockDim; }
    static dim3 dim_threads() { return blockDim; }
};

class coalesced_group : public thread_group {
public:
    explicit coalesced_group(unsigned lanes, unsigned rank = 0, unsigned siblings = 1)
        : thread_group(lanes), rank_(rank), siblings_(siblings) {}

    // The caller's run of `width` threads in `parent`.
    static coalesced_group tile_of(const thread_group& parent, unsigned width) {
        const unsigned first = cunest_cpu_lane() / width * width;
        return coalesced_group(~0u >> (32 - width) << first, parent.thread_rank() / width,
                               (parent.size() + width - 1) / width);
    }

    unsigned meta_group_rank() const { return rank_; }
    unsigned meta_group_size() const { return siblings_; }
    int any(int vote) const { return __any_sync(lanes_, vote); }
    int all(int vote) const { return __all_sync(lanes_, vote); }
    unsigned ballot(int vote) const { return by_rank(__ballot_sync(lanes_, vote)); }

    template <class Value>
    unsigned match_any(Value value) const {
        return by_rank(__match_any_sync(lanes_, value));
    }

    template <class Value>
    Value shfl(Value value, unsigned rank) const {
        const unsigned lane = __fns(lanes_, 0, rank % size() + 1);
        char* bytes = reinterpret_cast<char*>(&value);
        for (size_t at = 0; at < sizeof(Value); at += 8) {
            const size_t count = sizeof(Value) - at < 8 ? sizeof(Value) - at : 8;
            unsigned long long word = 0;
            memcpy(&word, bytes + at, count);
            word = __shfl_sync(lanes_, word, lane);
            memcpy(bytes + at, &word, count);
        }
        return value;
    }

    template <class Value>
    Value shfl_up(Value value, unsigned delta) const {
        return from(value, thread_rank() - delta);
    }

    template <class Value>
    Value shfl_down(Value value, unsigned delta) const {
        return from(value, thread_rank() + delta);
    }

    template <class Value>
    Value shfl_xor(Value value, unsigned bits) const {
        return from(value, thread_rank() ^ bits);
    }

    coalesced_group with_label(int label) const {
        return coalesced_group(__match_any_sync(lanes_, label));
    }

private:
    template <class Value>
    Value from(Value value, unsigned rank) const {
        return shfl(value, rank < size() ? rank : thread_rank());
    }

    unsigned by_rank(unsigned lanes) const {
        unsigned ranks = 0;
        for (unsigned rest = lanes_, rank = 0; rest; rest &= rest - 1, ++rank) {
            ranks |= unsigned((lanes & rest & -rest) != 0) << rank;
        }
        return ranks;
    }

    unsigned rank_, siblings_;
};

template <unsigned kSize, class Parent = void>
struct thread_block_tile : coalesced_group {
    static_assert(kSize <= 32, "tiles larger than a warp are not supported on the CPU");
    thread_block_tile(const coalesced_group& lanes) : coalesced_group(lanes) {}
    static constexpr unsigned size() { return kSize; }
    static constexpr unsigned num_threads() { return kSize; }
};

struct grid_group {
    static bool is_valid() { return cunest_cpu_is_cooperative(); }
    static void sync(unsigned line = __builtin_LINE()) { cunest_cpu_grid_barrier(line); }
    static dim3 block_index() { return blockIdx; }
    static dim3 dim_blocks() { return gridDim; }
    static dim3 group_dim() { return gridDim; }
    static unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
    static unsigned long long size() { return num_blocks() * thread_block().size(); }
    static unsigned long long num_threads() { return size(); }
    static unsigned long long block_rank() {
        return (1ull * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    static unsigned long long thread_rank() {
        return block_rank() * thread_block().size() + thread_block().thread_rank();
    }
};

inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
inline void sync(const thread_group& group, unsigned line = __builtin_LINE()) { group.sync(line); }
inline void sync(const grid_group& grid, unsigned line = __builtin_LINE()) { grid.sync(line); }

inline coalesced_group coalesced_threads(const char* file = __builtin_FILE(),
                                         unsigned line = __builtin_LINE()) {
    return coalesced_group(__activemask(file, line));
}

inline coalesced_group labeled_partition(const coalesced_group& parent, int label) {
    return parent.with_label(label);
}

inline coalesced_group binary_partition(const coalesced_group& parent, bool side) {
    return parent.with_label(side);
}

inline thread_group tiled_partition(const thread_group& parent, unsigned width) {
    return coalesced_group::tile_of(parent, width);
}

template <unsigned kSize>
thread_block_tile<kSize> tiled_partition(const thread_group& parent) {
    return coalesced_group::tile_of(parent, kSize);
}

}  // namespace cooperative_groups

#include "cooperative_groups/cunest_wide_tiles.h"
