// Moves a bag's elements to the end of a list, bytewise, and frees the bag's segments.
//
// It allocates only if the list must move. The new block then has the old one's address behind its
// last element, where all the launch's blocks find it.
#pragma once

#include "meeting.cuh"

namespace cunest::lists {

__device__ inline char** old_block_of(const List& list) {
    return reinterpret_cast<char**>(list.data + round_up(list.capacity * kItemBytes, 8));
}

// The list as it was if there is no memory.
__device__ __attribute__((noinline)) inline List with_room(List* header, List list, u64 size) {
    if (list.data != nullptr && list.capacity == 0) {
        heap::fault(heap::kBorrowedGrew, size, list.size);
    }
    // Half as much again: the old block and the new are both held for a moment.
    const u64 ample = list.capacity + list.capacity / 2;
    const u64 bytes = heap::room_for((size < ample ? ample : size) * kItemBytes + 8);
    List grown{list.data, list.size, (bytes - 8) / kItemBytes};
    if (list.data != nullptr && heap::resize_in_place(list.data, bytes)) return grown;
    grown.data =
        static_cast<char*>(detail::allocate_block(heap::nest_for(header), bytes, kItemAlign));
    if (grown.data == nullptr) return list;
    *old_block_of(grown) = list.data;
    return grown;
}

// By the whole launch.
__device__ inline void copy_items(char* target, char* source, u64 count) {
    constexpr u32 kInFlight = 4;
    Unit* const to = units_at(target);
    const Unit* const from = units_at(source);
    const u64 units = count * kUnitsEach, step = u64(gridDim.x) * kBlock;
    for (u64 i = u64(blockIdx.x) * kBlock + threadIdx.x; i < units; i += kInFlight * step) {
        Unit values[kInFlight];
#pragma unroll
        for (u32 k = 0; k < kInFlight; ++k) {
            values[k] = i + k * step < units ? from[i + k * step] : Unit{};
        }
#pragma unroll
        for (u32 k = 0; k < kInFlight; ++k) {
            if (i + k * step < units) to[i + k * step] = values[k];
        }
    }
}

__device__ inline void absorb_bag(List* header, BagSegment** bag, u64 bag_align) {
    // Only the last thread to leave changes the bag, so every block sees the same.
    BagSegment* const newest = *bag;
    if (newest == nullptr) return;
    const u64 added = newest->before + filled(newest);
    const Meeting met = meet(header, [=](List& list) {
        const u64 size = list.size + added;
        if (size > list.capacity) list = detail::opaque(&with_room)(header, list, size);
    });
    const List list = met.list;
    const bool fits = list.size + added <= list.capacity;
    char* const old = met.redirected ? *old_block_of(list) : nullptr;
    if (old != nullptr) copy_items(list.data, old, list.size);
    for (BagSegment* segment = newest; fits && segment != nullptr; segment = segment->older) {
        copy_items(list.data + (list.size + segment->before) * kItemBytes,
                   items_of(segment, bag_align), filled(segment));
    }
    if (!is_last_to_leave(header)) return;
    *header = {list.data, fits ? list.size + added : list.size, list.capacity};
    if (!fits) return;
    // The bag may be part of one of the list's elements, and have moved with it.
    const u64 within = u64(bag) - u64(old);
    const bool moved = old != nullptr && within < list.size * kItemBytes;
    *(moved ? reinterpret_cast<BagSegment**>(list.data + within) : bag) = nullptr;
    const auto release = detail::opaque(&detail::release_block);
    release(old);
    for (BagSegment* segment = newest; segment != nullptr;) {
        BagSegment* const older = segment->older;
        release(segment);
        segment = older;
    }
}

}  // namespace cunest::lists

extern "C" __global__ void __launch_bounds__(CUNEST_BLOCK)
    absorb(cunest::lists::List* list, cunest::lists::BagSegment** bag, cunest::lists::u64 align) {
    cunest::lists::absorb_bag(list, bag, align);
}
