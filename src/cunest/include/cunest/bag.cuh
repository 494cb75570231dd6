// An unordered collection that any number of threads fill at once.
//
// A push takes places in the newest segment with one atomic add for all the lanes of a warp that
// push to that bag. Exactly one add crosses the segment's capacity. Its thread makes the next
// segment, and later ones wait for it: if each made its own, a full device would ask for thousands
// of large blocks at once. Elements never move.
#pragma once

#include "detail/elements.cuh"

namespace cunest {

template <class T>
class bag : public detail::Assignable {
    using u32 = detail::u32;
    using u64 = detail::u64;
    using Segment = detail::BagSegment;
    using Element = detail::Element<T>;

    template <class Bag, class Item>
    class Iterator {
    public:
        __device__ Iterator(Bag* of, size_t index) : of_(of), index_(index) {}
        __device__ Item& operator*() const { return (*of_)[index_]; }
        __device__ Item* operator->() const { return &(*of_)[index_]; }
        __device__ Iterator& operator++() { return ++index_, *this; }
        __device__ bool operator==(const Iterator& other) const { return index_ == other.index_; }
        __device__ bool operator!=(const Iterator& other) const { return index_ != other.index_; }

    private:
        Bag* of_;
        size_t index_;
    };

public:
    using value_type = T;
    using iterator = Iterator<bag, T>;
    using const_iterator = Iterator<const bag, const T>;

    __device__ constexpr bag() : newest_(nullptr) {}
    __device__ bag(bag&& other) noexcept : newest_(nullptr) { take(other); }
    __device__ ~bag() { clear(); }

    __device__ bag& operator=(bag&& other) noexcept {
        if (this == &other) return *this;
        // The old elements go last: `other` may be part of one.
        Segment* old = newest_;
        newest_ = nullptr;
        take(other);
        dispose(old);
        return *this;
    }

    // False if there is no memory.
    __device__ bool push(const T& value) {
        T* place = claim();
        return place != nullptr && Element::copy(place, value);
    }

    __device__ bool push(T&& value) {
        T* place = claim();
        if (place != nullptr) Element::move(place, value);
        return place != nullptr;
    }

    // None of the rest may run at the same time as a push.

    __device__ size_t size() const { return newest_ ? newest_->before + filled(newest_) : 0; }
    __device__ bool empty() const { return size() == 0; }

    // Each segment is as large as all before it, so this follows about one link on average.
    __device__ T& operator[](size_t i) { return *find(i); }
    __device__ const T& operator[](size_t i) const { return *find(i); }

    __device__ iterator begin() { return {this, 0}; }
    __device__ const_iterator begin() const { return {this, 0}; }
    __device__ iterator end() { return {this, size()}; }
    __device__ const_iterator end() const { return {this, size()}; }

    __device__ void clear() {
        dispose(newest_);
        newest_ = nullptr;
    }

    __device__ bool assign(const bag& other) {
        if (this == &other) return true;
        clear();
        for (const T& item : other) {
            if (!push(item)) return false;
        }
        return true;
    }

private:
    // A full segment's `count` has the places handed out in its low bits. Above them it counts the
    // failures to make the next segment, which is how waiting threads learn of one.
    static constexpr u64 kFailure = 1ull << 40;
    // In `newest_` while one thread makes the first segment.
    static constexpr u64 kStarting = 1;
    static constexpr u64 kFirstBytes = 64;

    // No places with a null `first` is a failure; with another, a call to try again.
    struct Places {
        T* first;
        u32 count;
    };

    __device__ static constexpr u64 header_bytes() {
        return (sizeof(Segment) + alignof(T) - 1) / alignof(T) * alignof(T);
    }

    __device__ static T* items(Segment* segment) {
        return reinterpret_cast<T*>(reinterpret_cast<char*>(segment) + header_bytes());
    }

    __device__ static u64 filled(const Segment* segment) {
        return segment->count < segment->capacity ? segment->count : segment->capacity;
    }

    __device__ static u64 fresh(const u64& word) {
        return *static_cast<const volatile u64*>(&word);
    }

    __device__ u64 newest_now() const {
        return reinterpret_cast<u64>(*static_cast<Segment* const volatile*>(&newest_));
    }

    __device__ u64* newest_word() { return reinterpret_cast<u64*>(&newest_); }

    __device__ T* find(size_t i) const {
#ifdef CUNEST_CHECKED
        detail::require_index(i, size());
#endif
        Segment* segment = detail::in_global_memory(newest_);
        while (i < segment->before) segment = detail::in_global_memory(segment->older);
        return items(segment) + (i - segment->before);
    }

    // Raw memory for one element, or null.
    __device__ T* claim() {
        u32 peers = __match_any_sync(__activemask(), reinterpret_cast<u64>(this));
        for (;;) {
            const int leader = __ffs(peers) - 1;
            const u32 rank = __popc(peers & ((1u << heap::lane()) - 1));
            Places places{};
            if (rank == 0) places = take_places(__popc(peers));
            const u32 count = __shfl_sync(peers, places.count, leader);
            const u64 first = __shfl_sync(peers, reinterpret_cast<u64>(places.first), leader);
            if (first == 0) return nullptr;
            if (count < u32(__popc(peers))) peers = __ballot_sync(peers, rank >= count);
            if (rank < count) return reinterpret_cast<T*>(first) + rank;
        }
    }

    __device__ Places take_places(u32 wanted) {
        const u64 newest = newest_now();
        if (newest <= kStarting) return detail::opaque(&take_slowly)(this, nullptr, 0, wanted);
        // The maker's fence came before this address was published, and both accesses depend on it.
        Segment* segment = detail::in_global_memory(reinterpret_cast<Segment*>(newest));
        const u64 capacity = fresh(segment->capacity);
        const u64 ticket = atomicAdd(&segment->count, u64(wanted));
        if (ticket + wanted <= capacity) return {items(segment) + ticket, wanted};
        return detail::opaque(&take_slowly)(this, segment, ticket, wanted);
    }

    __device__ __attribute__((noinline)) static Places take_slowly(bag* of, Segment* full,
                                                                   u64 ticket, u32 wanted) {
        return full != nullptr ? of->overflow(full, ticket, wanted) : of->start(wanted);
    }

    __device__ Places start(u32 wanted) {
        if (atomicCAS(newest_word(), 0ull, kStarting) == 0) {
            Segment* first = publish(heap::nest_for(this), nullptr, 0, wanted, wanted);
            if (first != nullptr) return {items(first), wanted};
            atomicExch(newest_word(), 0ull);
            return {};
        }
        u64 newest;
        for (u32 round = 0; (newest = newest_now()) == kStarting; ++round) heap::pause(round);
        return {reinterpret_cast<T*>(newest), 0};
    }

    __device__ Places overflow(Segment* full, u64 ticket, u32 wanted) {
        const u64 capacity = fresh(full->capacity);
        const u64 place = ticket % kFailure, failures = ticket - place;
        if (place > capacity) {
            for (u32 round = 0; newest_now() == reinterpret_cast<u64>(full); ++round) {
                if (fresh(full->count) / kFailure != failures / kFailure) return {};
                heap::pause(round);
            }
            return {items(full), 0};
        }
        const u64 total = fresh(full->before) + capacity;
        const u32 left = u32(capacity - place), taken = left == 0 ? wanted : 0;
        Segment* next = publish(heap::nest_of(full), full, total, total + wanted, taken);
        if (next == nullptr) atomicExch(&full->count, failures + kFailure + capacity);
        if (left != 0) return {items(full) + place, left};
        return next != nullptr ? Places{items(next), taken} : Places{};
    }

    // Makes the newest segment, with room for `least` elements, `taken` of them the caller's.
    __device__ Segment* publish(heap::Nest* nest, Segment* older, u64 before, u64 least,
                                u32 taken) {
        const u64 needed = header_bytes() + least * sizeof(T);
        const u64 bytes = heap::room_for(needed < kFirstBytes ? kFirstBytes : needed);
        auto* segment = static_cast<Segment*>(heap::allocate(nest, bytes, detail::kBlockAlign<T>));
        if (segment == nullptr) return nullptr;
        *segment = {older, before, (bytes - header_bytes()) / sizeof(T), taken};
        __threadfence();
        atomicExch(newest_word(), reinterpret_cast<u64>(segment));
        return segment;
    }

    __device__ static void dispose(Segment* segment) {
        while (segment != nullptr) {
            Segment* older = segment->older;
            detail::destroy_range(items(segment), items(segment) + filled(segment));
            heap::release(segment);
            segment = older;
        }
    }

    // Into an empty bag. If a copy to another nest finds no memory, `other` keeps its elements.
    __device__ void take(bag& other) {
        if (other.newest_ == nullptr) return;
        if (detail::crosses_nests(this, heap::nest_of(other.newest_))) return take_across(other);
        newest_ = other.newest_;
        other.newest_ = nullptr;
    }

    __device__ __attribute__((noinline)) void take_across(bag& other) {
        const u64 count = other.size();
        Segment* segment = publish(heap::nest_of(this), nullptr, 0, count, 0);
        if (segment == nullptr) return;
        for (u64 i = 0; i < count; ++i) Element::move(items(segment) + i, other[i]);
        segment->count = count;
        other.clear();
    }

    union {
        T* item_type_;  // never used: it is how a cubin's debug information tells what T is
        Segment* newest_;
    };
};

}  // namespace cunest
