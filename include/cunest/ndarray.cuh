// An N-dimensional array of numbers in C order.
#pragma once

#include "detail/elements.cuh"

namespace cunest {

// Any threads may use the elements; one at a time may change the shape. Calls that allocate return
// false, and change nothing, when there is no memory.
template <class T, int kAxes>
class ndarray : public detail::Assignable {
    static_assert(kAxes >= 1, "an ndarray has at least one dimension");
    using u64 = detail::u64;

public:
    using value_type = T;

    __device__ constexpr ndarray() : at_{} {}
    __device__ ndarray(ndarray&& other) noexcept : at_{} { take(other); }
    __device__ ~ndarray() { reset(); }

    __device__ ndarray& operator=(ndarray&& other) noexcept {
        if (this == &other) return *this;
        reset();
        take(other);
        return *this;
    }

    __device__ size_t shape(int k) const { return detail::check_index(k, kAxes), at_.shape[k]; }
    __device__ bool empty() const { return size() == 0; }

    __device__ size_t size() const {
        size_t count = 1;
        for (int k = 0; k < kAxes; ++k) count *= at_.shape[k];
        return count;
    }

    __device__ T* data() { return detail::in_global_memory(at_.data); }
    __device__ const T* data() const { return detail::in_global_memory(at_.data); }
    __device__ T* begin() { return data(); }
    __device__ const T* begin() const { return data(); }
    __device__ T* end() { return data() + size(); }
    __device__ const T* end() const { return data() + size(); }

    template <class... Indices>
    __device__ T& operator()(Indices... indices) {
        return data()[offset(indices...)];
    }

    template <class... Indices>
    __device__ const T& operator()(Indices... indices) const {
        return data()[offset(indices...)];
    }

    // Gives the array a new shape and fills it with zeros.
    template <class... Lengths>
    __device__ bool resize(Lengths... lengths) {
        static_assert(sizeof...(Lengths) == kAxes, "give one length for each dimension");
        const u64 shape[kAxes] = {u64(lengths)...};
        if (!reshape(shape)) return false;
        fill(T());
        return true;
    }

    __device__ void fill(T value) {
        for (T& item : *this) item = value;
    }

    __device__ bool assign(const ndarray& other) {
        if (!reshape(other.at_.shape)) return false;
        const T* from = other.data();
        for (T& item : *this) item = *from++;
        return true;
    }

private:
    __device__ bool borrowed() const { return at_.capacity == 0 && at_.data != nullptr; }

    template <class... Indices>
    __device__ size_t offset(Indices... indices) const {
        static_assert(sizeof...(Indices) == kAxes, "give one index for each dimension");
        const size_t index[kAxes] = {size_t(indices)...};
        size_t flat = 0;
        for (int k = 0; k < kAxes; ++k) {
            detail::check_index(index[k], at_.shape[k]);
            flat = flat * at_.shape[k] + index[k];
        }
        return flat;
    }

    // The elements have no set value afterwards.
    __device__ bool reshape(const u64 (&shape)[kAxes]) {
        u64 count = 1;
        for (int k = 0; k < kAxes; ++k) count = detail::capped_product(count, shape[k]);
        if (borrowed()) {
            if (count != size()) heap::fault(heap::kBorrowedGrew, count, size());
        } else if (count > at_.capacity) {
            void* block = detail::allocate_block(
                heap::nest_for(this), detail::capped_product(count, sizeof(T)), alignof(T));
            if (block == nullptr) return false;
            reset();
            at_.data = static_cast<T*>(block);
            at_.capacity = count;
        }
        for (int k = 0; k < kAxes; ++k) at_.shape[k] = shape[k];
        return true;
    }

    __device__ void reset() {
        if (at_.capacity != 0) detail::release_block(at_.data);
        at_ = {};
    }

    // Into an empty array. If a copy to another nest finds no memory, `other` keeps its elements.
    __device__ void take(ndarray& other) {
        const void* home = other.borrowed() ? static_cast<const void*>(&other) : other.at_.data;
        if (home != nullptr && detail::crosses_nests(this, heap::nest_of(home))) {
            if (assign(other)) other.reset();
        } else {
            at_ = other.at_;
            other.at_ = {};
        }
    }

    detail::NdArrayLayout<T, kAxes> at_;
};

}  // namespace cunest
