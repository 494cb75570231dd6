// A growing array, for one thread at a time.
#pragma once

#include "detail/sequence.cuh"

namespace cunest {

// Calls that allocate return false, or null in place of an iterator, when there is no memory.
// Growth moves the elements bytewise, and invalidates pointers to them.
template <class T>
class vector : public detail::Sequence<T, 0> {
    using Element = detail::Element<T>;
    using detail::Sequence<T, 0>::at_;

public:
    vector() = default;
    __device__ explicit vector(size_t count) { resize(count); }
    __device__ vector(size_t count, const T& value) { resize(count, value); }
    __device__ vector(std::initializer_list<T> items) { assign(items); }

    __device__ bool push_back(const T& value) {
        detail::Staged<T> staged(value);
        return staged.whole && append(staged.value);
    }

    __device__ bool push_back(T&& value) {
        detail::Staged<T> staged(static_cast<T&&>(value));
        return append(staged.value);
    }

    template <class... Args>
    __device__ bool emplace_back(Args&&... args) {
        T value = detail::build<T>(0, static_cast<Args&&>(args)...);
        return append(value);
    }

    __device__ bool resize(size_t count) {
        if (count <= at_.size) return this->truncate(count), true;
        if (!this->make_room_for_all(count)) return false;
        T* items = this->data();
        for (size_t i = at_.size; i < count; ++i) Element::make(items + i);
        at_.size = count;
        return true;
    }

    __device__ bool resize(size_t count, const T& value) {
        if (count <= at_.size) return this->truncate(count), true;
        const detail::Staged<T> staged(value);
        if (!staged.whole || !this->make_room_for_all(count)) return false;
        T* items = this->data();
        bool whole = true;
        for (size_t i = at_.size; i < count; ++i) whole &= Element::copy(items + i, staged.value);
        at_.size = count;
        return whole;
    }

    __device__ bool assign(const vector& other) { return assign(other.begin(), other.end()); }

    __device__ bool assign(std::initializer_list<T> items) {
        return assign(items.begin(), items.end());
    }

    __device__ bool assign(size_t count, const T& value) {
        const detail::Staged<T> staged(value);
        if (!staged.whole || !refill(count)) return false;
        T* items = this->data();
        bool whole = true;
        for (size_t i = 0; i < count; ++i) whole &= Element::copy(items + i, staged.value);
        return whole;
    }

    // A template, so that `assign(0, 0)` means a count and a value.
    template <class Same>
    __device__ bool assign(const Same* first, const Same* last) {
        const size_t count = last - first;
        if (this->holds(first)) {
            const size_t skipped = first - this->begin();
            this->truncate(skipped + count);
            erase(this->begin(), this->begin() + skipped);
            return true;
        }
        if constexpr (detail::MayNest<T>::kValue) {
            return assign_nested(first, count);
        } else {
            return refill_from(first, count);
        }
    }

    __device__ T* insert(const T* position, const T& value) {
        detail::Staged<T> staged(value);
        return staged.whole ? insert_at(position - this->begin(), staged.value) : nullptr;
    }

    __device__ T* insert(const T* position, T&& value) {
        detail::Staged<T> staged(static_cast<T&&>(value));
        return insert_at(position - this->begin(), staged.value);
    }

    __device__ T* erase(const T* position) { return erase(position, position + 1); }

    __device__ T* erase(const T* first, const T* last) {
        T* items = this->data();
        const size_t size = at_.size, from = first - items, to = last - items;
        detail::check_index(to, size + 1);
        detail::check_index(from, to + 1);
        if (from == to) return items + from;
        if (this->borrowed()) heap::fault(heap::kBorrowedGrew, size - (to - from), size);
        detail::destroy_range(items + from, items + to);
        for (size_t i = to; i < size; ++i) detail::relocate(items + from + (i - to), items + i);
        at_.size = size - (to - from);
        return items + from;
    }

    __device__ void swap(vector& other) {
        vector held(cunest::move(other));
        other = cunest::move(*this);
        *this = cunest::move(held);
    }

    __device__ bool operator==(const vector& other) const {
        if (at_.size != other.size()) return false;
        for (size_t i = 0; i < at_.size; ++i) {
            if (!((*this)[i] == other[i])) return false;
        }
        return true;
    }

    __device__ bool operator!=(const vector& other) const { return !(*this == other); }

private:
    __device__ bool append(T& value) {
        const size_t size = at_.size;
        T* place;
        if (!this->make_room_at_end(size, place)) return false;
        Element::move(place, value);
        at_.size = size + 1;
        return true;
    }

    __device__ T* insert_at(size_t index, T& value) {
        const size_t size = at_.size;
        detail::check_index(index, size + 1);
        if (!this->make_room(size + 1)) return nullptr;
        T* items = this->data();
        for (size_t i = size; i > index; --i) detail::relocate(items + i, items + i - 1);
        Element::move(items + index, value);
        at_.size = size + 1;
        return items + index;
    }

    friend __device__ bool copy_into_new(vector& empty, const vector& from) {
        if constexpr (detail::MayNest<T>::kValue) {
            return empty.copy_nested(from);
        } else {
            return empty.refill_from(from.begin(), from.size());
        }
    }

    // The copy of a recursive type comes back here at each level, so this does little.
    __device__ __attribute__((noinline)) bool copy_nested(const vector& from) {
        if (!this->reserve(from.size())) return false;
        bool whole = true;
        for (const T& item : from) whole &= Element::copy(this->data() + at_.size++, item);
        return whole;
    }

    template <class Same>
    __device__ __attribute__((noinline)) bool assign_nested(const Same* first, size_t count) {
        vector copy;
        if (!copy.refill_from(first, count)) return false;
        *this = cunest::move(copy);
        return at_.size == count;
    }

    template <class Same>
    __device__ bool refill_from(const Same* first, size_t count) {
        if (!refill(count)) return false;
        T* items = this->data();
        bool whole = true;
        for (size_t i = 0; i < count; ++i) whole &= Element::copy(items + i, first[i]);
        return whole;
    }

    // Leaves `count` elements of raw memory for the caller to fill, or changes nothing.
    __device__ bool refill(size_t count) {
        if (this->borrowed() && count != at_.size) {
            heap::fault(heap::kBorrowedGrew, count, at_.size);
        }
        if (!this->reserve(count)) return false;
        detail::destroy_range(this->begin(), this->end());
        at_.size = count;
        return true;
    }
};

}  // namespace cunest
