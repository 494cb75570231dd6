// Taking places in a bag's segments, whatever its elements are.
//
// Places come from one atomic add on the newest segment. Exactly one add crosses its capacity. That
// thread makes the next segment, and later ones wait for it: if each made its own, a full device
// would ask for thousands of large blocks at once.
#pragma once

#include "elements.cuh"

namespace cunest::detail {

// A full segment's `count` has the places handed out in its low bits. Above them it counts the
// failures to make the next segment, which is how waiting threads learn of one.
constexpr u64 kFailure = 1ull << 40;
// In place of a bag's newest segment while one thread makes the first.
constexpr u64 kStarting = 1;
constexpr u64 kFirstSegmentBytes = 64;

// No places with a null `first` is a failure; with another, a call to try again.
struct Places {
    char* first;
    u32 count;
};

// The first-level cache may hold an older value of a word that other threads write.
template <class T>
__device__ T fresh(const T& word) {
    return heap::load_volatile(&word);
}

struct Segments {
    BagSegment** newest;
    u32 item_bytes;
    u32 align;

    __device__ u64 header_bytes() const { return (sizeof(BagSegment) + align - 1) & -u64(align); }

    __device__ char* item(BagSegment* segment, u64 index) const {
        return reinterpret_cast<char*>(segment) + header_bytes() + index * item_bytes;
    }

    __device__ Places take(u32 wanted) const {
        const u64 address = newest_now();
        BagSegment* segment = nullptr;
        u64 ticket = 0;
        if (address > kStarting) {
            // Its maker fenced before it published the address, and both accesses depend on that.
            segment = in_global_memory(reinterpret_cast<BagSegment*>(address));
            const u64 capacity = fresh(segment->capacity);
            ticket = atomicAdd(&segment->count, u64(wanted));
            if (ticket + wanted <= capacity) return {item(segment, ticket), wanted};
        }
        return opaque(&take_slowly)(*this, segment, ticket, wanted);
    }

    // Makes the newest segment, with room for `least` elements, `taken` of them the caller's.
    __device__ BagSegment* publish(heap::Nest* nest, BagSegment* older, u64 before, u64 least,
                                   u64 taken) const {
        const u64 needed = header_bytes() + least * item_bytes;
        const u64 bytes = heap::room_for(needed < kFirstSegmentBytes ? kFirstSegmentBytes : needed);
        auto* segment = static_cast<BagSegment*>(allocate_block(nest, bytes, align));
        if (segment == nullptr) return nullptr;
        *segment = {older, before, (bytes - header_bytes()) / item_bytes, taken};
        __threadfence();
        atomicExch(newest_word(), reinterpret_cast<u64>(segment));
        return segment;
    }

private:
    __device__ u64 newest_now() const { return reinterpret_cast<u64>(fresh(*newest)); }

    __device__ u64* newest_word() const { return reinterpret_cast<u64*>(newest); }

    __device__ __attribute__((noinline)) static Places take_slowly(Segments of, BagSegment* full,
                                                                   u64 ticket, u32 wanted) {
        return full != nullptr ? of.overflow(full, ticket, wanted) : of.start(wanted);
    }

    __device__ Places start(u32 wanted) const {
        if (atomicCAS(newest_word(), 0ull, kStarting) == 0) {
            BagSegment* first = publish(heap::nest_for(newest), nullptr, 0, wanted, wanted);
            if (first != nullptr) return {item(first, 0), wanted};
            atomicExch(newest_word(), 0ull);
            return {};
        }
        u64 address;
        for (u32 round = 0; (address = newest_now()) == kStarting; ++round) heap::pause(round);
        return {reinterpret_cast<char*>(address), 0};
    }

    __device__ Places overflow(BagSegment* full, u64 ticket, u32 wanted) const {
        const u64 capacity = fresh(full->capacity);
        const u64 place = ticket % kFailure, failures = ticket - place;
        if (place > capacity) {
            for (u32 round = 0; newest_now() == reinterpret_cast<u64>(full); ++round) {
                if (fresh(full->count) / kFailure != failures / kFailure) return {};
                heap::pause(round);
            }
            return {item(full, 0), 0};
        }
        const u64 total = fresh(full->before) + capacity;
        const u32 left = u32(capacity - place), taken = left == 0 ? wanted : 0;
        BagSegment* next = publish(heap::nest_of(full), full, total, total + wanted, taken);
        if (next == nullptr) atomicExch(&full->count, failures + kFailure + capacity);
        if (left != 0) return {item(full, place), left};
        return next != nullptr ? Places{item(next, 0), taken} : Places{};
    }
};

}  // namespace cunest::detail
