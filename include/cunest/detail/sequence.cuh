// What vector and string have in common: one block of elements that grows.
#pragma once

#include "growth.cuh"

namespace cunest::detail {

// The block has `kSpare` elements past the capacity. All memory under a sequence, that of nested
// containers included, is in the nest of that block.
template <class T, u64 kSpare>
class Sequence : public Assignable {
public:
    using value_type = T;
    using size_type = size_t;
    using reference = T&;
    using const_reference = const T&;
    using iterator = T*;
    using const_iterator = const T*;

    Sequence(const Sequence&) = delete;
    Sequence& operator=(const Sequence&) = delete;

    __device__ size_t size() const { return at_.size; }
    __device__ bool empty() const { return at_.size == 0; }
    __device__ size_t capacity() const { return borrowed() ? at_.size : at_.capacity; }

    __device__ T* data() { return in_global_memory(at_.data); }
    __device__ const T* data() const { return in_global_memory(at_.data); }
    __device__ T* begin() { return data(); }
    __device__ const T* begin() const { return data(); }
    __device__ T* end() { return data() + at_.size; }
    __device__ const T* end() const { return data() + at_.size; }

    __device__ T& operator[](size_t i) {
        check_index(i, at_.size);
        return data()[i];
    }
    __device__ const T& operator[](size_t i) const {
        check_index(i, at_.size);
        return data()[i];
    }

    // Checked in every build.
    __device__ T& at(size_t i) {
        require_index(i, at_.size);
        return data()[i];
    }
    __device__ const T& at(size_t i) const {
        require_index(i, at_.size);
        return data()[i];
    }

    __device__ T& front() { return (*this)[0]; }
    __device__ const T& front() const { return (*this)[0]; }
    __device__ T& back() { return (*this)[at_.size - 1]; }
    __device__ const T& back() const { return (*this)[at_.size - 1]; }

    __device__ bool reserve(size_t count) { return grow_if(count > capacity(), count, false); }

    __device__ void shrink_to_fit() {
        if (at_.size >= at_.capacity) return;
        if (at_.size == 0) {
            dispose(at_);
            return set(nullptr, 0, 0);
        }
        // Not `reallocate`, which would leave the elements in a block that still fits them.
        void* block = allocate_block(heap::nest_of(at_.data), bytes_for(at_.size), alignof(T));
        if (block == nullptr) return;
        T* items = static_cast<T*>(block);
        for (u64 i = 0; i < at_.size + kSpare; ++i) relocate(items + i, at_.data + i);
        release_block(at_.data);
        set(items, at_.size, at_.size);
    }

    __device__ void clear() { truncate(0); }

    __device__ void pop_back() {
        check_index(at_.size - 1, at_.size);
        truncate(at_.size - 1);
    }

protected:
    __device__ constexpr Sequence() : at_{} {}
    __device__ Sequence(Sequence&& other) noexcept { set(taken_from(other)); }
    __device__ ~Sequence() { dispose(at_); }

    // The old elements go last, since `other` may be part of one, as in `a = move(a[0].children)`.
    __device__ Sequence& operator=(Sequence&& other) noexcept {
        const VectorLayout<T> taken = taken_from(other), old = at_;
        set(taken);
        dispose(old);
        return *this;
    }

    __device__ bool borrowed() const { return at_.capacity == 0 && at_.data != nullptr; }

    __device__ void set_size(u64 count) {
        at_.size = count;
        if constexpr (kSpare != 0) data()[count] = T();
    }

    __device__ void truncate(u64 count) {
        if (count == at_.size) return;
        if (borrowed()) heap::fault(heap::kBorrowedGrew, count, at_.size);
        destroy_range(at_.data + count, at_.data + at_.size);
        set_size(count);
    }

    // Room for `count` elements, more than there are, at a constant cost for each over time.
    __device__ bool make_room(u64 count) { return grow_if(count > at_.capacity, count, true); }

    // The same for one more element, whose raw memory it gives. The block's address is read beside
    // the capacity and not after the test, which saves each push a wait.
    __device__ bool make_room_at_end(u64 size, T*& place) {
        T* items = at_.data;
        const bool is_short = size >= at_.capacity;
        if (const u32 lanes = lanes_to_grow(is_short)) {
            if (!adopt(is_short, grown_by_one(lanes, is_short, size))) return false;
            items = at_.data;
        }
        place = in_global_memory(items) + size;
        return true;
    }

    // The same for a caller that names the size it wants: the first block is not padded.
    __device__ bool make_room_for_all(u64 count) {
        return grow_if(count > at_.capacity, count, at_.capacity != 0);
    }

    __device__ bool holds(const void* pointer) const {
        return reinterpret_cast<u64>(pointer) - reinterpret_cast<u64>(at_.data) <
               at_.size * sizeof(T);
    }

    VectorLayout<T> at_;

private:
    __device__ static u64 bytes_for(u64 count) {
        return capped_product(count, sizeof(T)) + kSpare * sizeof(T);
    }

    __device__ bool grow_if(bool is_short, u64 count, bool ample) {
        const u32 lanes = lanes_to_grow(is_short);
        return lanes == 0 || adopt(is_short, grown_with(lanes, is_short, count, ample));
    }

    __device__ static Growth growth(bool ample) { return {sizeof(T), alignof(T), kSpare, ample}; }

    __device__ Grown grown_with(u32 lanes, bool is_short, u64 count, bool ample) const {
        return opaque(&grow)(unless_local(this), at_.data, at_.size, at_.capacity,
                             is_short ? count : 0, lanes, growth(ample));
    }

    __device__ Grown grown_by_one(u32 lanes, bool is_short, u64 size) const {
#ifndef CUNEST_CPU
        if constexpr (sizeof(T) <= kLargestFirstBytes / 8 && alignof(T) <= heap::kGranule) {
            if (__all_sync(lanes, !is_short || at_.data == nullptr)) {
                return first_blocks(unless_local(this), is_short, lanes, growth(true));
            }
        }
#endif
        return grown_with(lanes, is_short, size + 1, true);
    }

    // False if the sequence was short of room and still is.
    __device__ bool adopt(bool is_short, Grown grown) {
        if (grown.block == nullptr) return !is_short || let_lanes_rejoin();
        at_.data = static_cast<T*>(grown.block);
        at_.capacity = grown.bytes / sizeof(T) - kSpare;
        set_size(at_.size);
        return true;
    }

    __device__ static void dispose(const VectorLayout<T>& old) {
        if (old.capacity == 0) return;
        destroy_range(old.data, old.data + old.size);
        release_block(old.data);
    }

    // Field by field: the compiler fills a whole struct from a constant in global memory.
    __device__ void set(T* data, u64 size, u64 capacity) {
        at_.data = data;
        at_.size = size;
        at_.capacity = capacity;
    }

    __device__ void set(const VectorLayout<T>& to) { set(to.data, to.size, to.capacity); }

    // The elements of `other`, in memory that this sequence may hold. If a copy to another nest
    // finds no memory there are none, and `other` is left as it was.
    __device__ VectorLayout<T> taken_from(Sequence& other) {
        VectorLayout<T> from = other.at_;
        const void* home = other.borrowed() ? unless_local(&other) : from.data;
        if (from.data != nullptr && crosses_nests(this, heap::nest_of(home))) {
            from.data = from.size ? moved_to(heap::nest_of(unless_local(this)), from) : nullptr;
            from.size = from.capacity = from.data != nullptr ? from.size : 0;
            if (from.data == nullptr) return from;
        }
        other.set(nullptr, 0, 0);
        return from;
    }

    __device__ __attribute__((noinline)) static T* moved_to(heap::Nest* nest,
                                                            VectorLayout<T> from) {
        T* items = static_cast<T*>(allocate_block(nest, bytes_for(from.size), alignof(T)));
        if (items == nullptr) return nullptr;
        for (u64 i = 0; i < from.size + kSpare; ++i) Element<T>::move(items + i, from.data[i]);
        dispose(from);
        return items;
    }
};

}  // namespace cunest::detail
