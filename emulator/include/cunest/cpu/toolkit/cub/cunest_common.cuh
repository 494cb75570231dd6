// CUB's own block and warp algorithms are PTX, so these have its interface in plain CUDA. They pass
// values by shuffles and through `TempStorage`, with a barrier between each write and its reads and
// none at the end. So a caller that reuses the storage without a barrier races, as with CUB.
#pragma once

#if __has_include(<cuda/functional>)
#include <cuda/functional>
#include <cuda/std/functional>
#include <cuda/std/limits>
#endif

#include <type_traits>
#include <utility>

#include "thread/thread_operators.cuh"

namespace cub {

struct NullType {};

// Room for a `T` that is never constructed, as shared memory needs.
template <class T>
struct Uninitialized {
    alignas(T) char storage[sizeof(T)];

    T& Alias() { return reinterpret_cast<T&>(*this); }
};

inline int RowMajorTid(int dim_x, int dim_y, int dim_z) {
    return (dim_z == 1 ? 0 : threadIdx.z * dim_x * dim_y) + (dim_y == 1 ? 0 : threadIdx.y * dim_x) +
           threadIdx.x;
}

inline unsigned LaneId() { return cunest_cpu_lane(); }

namespace cunest_detail {

// What an algorithm that was given no storage uses.
template <class Storage>
Storage& private_storage() {
    __shared__ Storage storage;
    return storage;
}

// Neighbouring lanes of one warp that work together.
struct Lanes {
    int first, count, rank;

    static Lanes in_warp(int width) {
        const int lane = LaneId();
        return {lane - lane % width, width, lane % width};
    }

    // The last warp of a block may be short.
    static Lanes in_block(int thread, int threads) {
        return {0, min(32, threads - thread / 32 * 32), thread % 32};
    }

    unsigned mask() const { return unsigned(((1ull << count) - 1) << first); }

    // The value of the lane with rank `source`, or the caller's own if there is no such lane.
    template <class T>
    T from(int source, const T& value) const {
        unsigned long long words[(sizeof(T) + 7) / 8] = {};
        __builtin_memcpy(words, &value, sizeof(T));
        for (unsigned long long& word : words)
            word =
                __shfl_sync(mask(), word, first + (source >= 0 && source < count ? source : rank));
        Uninitialized<T> result;
        __builtin_memcpy(&result, words, sizeof(T));
        return result.Alias();
    }

    // Each lane gets the reduction from itself to the lane before `end`.
    template <class T, class Op>
    T reduce(T value, Op op, int end) const {
        for (int step = 1; step < count; step *= 2) {
            const T other = from(rank + step, value);
            if (rank + step < min(end, count)) value = op(value, other);
        }
        return value;
    }

    template <class T, class Op>
    T scan(T value, Op op) const {
        for (int step = 1; step < count; step *= 2) {
            const T other = from(rank - step, value);
            if (rank >= step) value = op(other, value);
        }
        return value;
    }
};

template <class T, int kItems, class Op>
T fold(const T (&items)[kItems], Op op) {
    T total = items[0];
    for (int i = 1; i < kItems; ++i) total = op(total, items[i]);
    return total;
}

// Where a thread's item lies in its block's tile.
enum class Layout { kBlocked, kStriped, kWarpStriped };

template <Layout kLayout, int kItems>
int position(int thread, int threads, int item) {
    if (kLayout == Layout::kBlocked) return thread * kItems + item;
    if (kLayout == Layout::kStriped) return item * threads + thread;
    return thread / 32 * 32 * kItems + item * min(32, threads) + thread % 32;
}

}  // namespace cunest_detail
}  // namespace cub

// The two constructors of a block's algorithm, and the members that they set.
#define CUNEST_CUB_BLOCK(Name)                                      \
public:                                                             \
    struct TempStorage : Uninitialized<Storage> {};                 \
    Name() : Name(cunest_detail::private_storage<TempStorage>()) {} \
    Name(TempStorage& storage) : shared(storage.Alias()) {}         \
                                                                    \
private:                                                            \
    Storage & shared;                                               \
    const int thread = RowMajorTid(kDimX, kDimY, kDimZ);
