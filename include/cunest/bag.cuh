// An unordered collection that any number of threads fill at once.
// The lanes of a warp that push to one bag take their places together. Elements never move.
#pragma once

#include "detail/segments.cuh"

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

    __device__ bag(std::initializer_list<T> items) : newest_(nullptr) {
        if (!push_all(items)) clear();
    }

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
        if constexpr (detail::MayNest<T>::kValue) {
            detail::Staged<T> staged(value);
            return staged.whole && push(cunest::move(staged.value));
        } else {
            T* place = claim();
            return place != nullptr && Element::copy(place, value);
        }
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
        if constexpr (detail::MayNest<T>::kValue) {
            return assign_nested(other);
        } else {
            clear();
            return push_all(other);
        }
    }

private:
    // Not inlined: NVRTC never finishes inlining the copy of a type that holds a bag of itself.
    __device__ __attribute__((noinline)) bool assign_nested(const bag& other) {
        bag copy;
        if (!copy.push_all(other)) return false;
        const size_t count = copy.size();
        *this = cunest::move(copy);
        return size() == count;
    }

    template <class Items>
    __device__ bool push_all(const Items& items) {
        for (const T& item : items) {
            if (!push(item)) return false;
        }
        return true;
    }

    __device__ detail::Segments segments() { return {&newest_, sizeof(T), alignof(T)}; }

    __device__ static T* items(Segment* segment) {
        return reinterpret_cast<T*>(
            detail::Segments{nullptr, sizeof(T), alignof(T)}.item(segment, 0));
    }

    __device__ static u64 filled(const Segment* segment) {
        return segment->count < segment->capacity ? segment->count : segment->capacity;
    }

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
            detail::Places places{};
            if (rank == 0) places = segments().take(__popc(peers));
            const u32 count = __shfl_sync(peers, places.count, leader);
            const u64 first = __shfl_sync(peers, reinterpret_cast<u64>(places.first), leader);
            if (first == 0) return nullptr;
            if (count < u32(__popc(peers))) peers = __ballot_sync(peers, rank >= count);
            if (rank < count) return reinterpret_cast<T*>(first) + rank;
        }
    }

    __device__ static void dispose(Segment* segment) {
        while (segment != nullptr) {
            Segment* older = segment->older;
            detail::destroy_range(items(segment), items(segment) + filled(segment));
            detail::release_block(segment);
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
        Segment* segment = segments().publish(heap::nest_of(this), nullptr, 0, count, 0);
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
