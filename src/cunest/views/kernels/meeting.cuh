// How the blocks of one launch share a piece of work on a list.
//
// A change is one kernel, so nothing can come between its steps, and a graph can replay it. Its
// blocks meet in the one place that they all know and that nothing else uses meanwhile: the list's
// header. They count themselves in the bits of `capacity` that no capacity reaches. The first to
// arrive prepares the work, and the last to leave writes the header that results.
//
// A block waits only for work that a running block has taken on, so any number may run at once.
#pragma once

#include "items.cuh"

namespace cunest::lists {

constexpr u64 kMostBlocks = 4095;
constexpr u64 kArrival = heap::kArenaBytes;
constexpr u64 kDeparture = kArrival * (kMostBlocks + 1);
constexpr u64 kPrepared = kDeparture * (kMostBlocks + 1);
constexpr u64 kRedirected = 2 * kPrepared;
static_assert(kRedirected > kPrepared, "the counts and flags must fit above the capacity");

// One thread fences for its block. A barrier must lie between these and the others' accesses.
template <class Word>
__device__ void announce(Word* word, Word value) {
    heap::fence();
    heap::store(word, value);
}

template <class Word>
__device__ Word await(const Word* word, Word bits) {
    Word seen;
    for (u32 round = 0; !((seen = heap::load(word)) & bits); ++round) heap::pause(round / 8);
    heap::fence();
    return seen;
}

// Gives every thread of the block what thread 0 computes. It is a barrier before and after.
template <class Compute>
__device__ auto for_block(Compute compute) {
    __shared__ decltype(compute()) result;
    __syncthreads();
    if (threadIdx.x == 0) result = compute();
    __syncthreads();
    return result;
}

struct Meeting {
    List list;
    bool redirected;  // `list.data` is not the block that the list came with
};

// `prepare(List&)` runs in one thread of the launch, and may change `data` and `capacity`.
template <class Prepare>
__device__ Meeting meet(List* header, Prepare prepare) {
    return for_block([&]() -> Meeting {
        u64 word = heap::fetch_add(&header->capacity, kArrival);
        if (word >= kArrival) {
            word = await(&header->capacity, kPrepared);
            return {{header->data, header->size, word % kArrival}, (word & kRedirected) != 0};
        }
        List list{header->data, header->size, word};
        prepare(list);
        const bool redirected = list.data != header->data;
        header->data = list.data;
        heap::fence();
        heap::fetch_add(&header->capacity,
                        list.capacity - word + kPrepared + (redirected ? kRedirected : 0));
        return {list, redirected};
    });
}

// True in one thread of the launch, once every block's work is done. It must write the header.
__device__ inline bool is_last_to_leave(List* header) {
    __syncthreads();
    if (threadIdx.x != 0) return false;
    heap::fence();
    const u64 gone = heap::fetch_add(&header->capacity, kDeparture) % kPrepared / kDeparture;
    if (gone != gridDim.x - 1) return false;
    heap::fence();
    return true;
}

}  // namespace cunest::lists
