// A window of any strides on memory that it does not own.
#pragma once

#include "detail/elements.cuh"

namespace cunest {

// Trivially copyable, so a kernel takes it by value. `span<const T>` is for reading.
template <class T, int kAxes = 1>
class span {
    static_assert(kAxes >= 1, "a span has at least one dimension");

public:
    using value_type = T;

    class iterator {
    public:
        __device__ iterator(const span* of, size_t index) : of_(of), index_(index) {}
        __device__ decltype(auto) operator*() const { return (*of_)[index_]; }
        __device__ iterator& operator++() { return ++index_, *this; }
        __device__ bool operator==(const iterator& other) const { return index_ == other.index_; }
        __device__ bool operator!=(const iterator& other) const { return index_ != other.index_; }

    private:
        const span* of_;
        size_t index_;
    };

    span() = default;

    // Over C-contiguous memory.
    template <class... Lengths>
    __device__ span(T* data, size_t length, Lengths... lengths)
        : at_{data, {length, detail::u64(lengths)...}, {}} {
        static_assert(1 + sizeof...(Lengths) == kAxes, "give one length for each dimension");
        detail::i64 stride = sizeof(T);
        for (int k = kAxes - 1; k >= 0; --k) {
            at_.strides[k] = stride;
            stride *= at_.shape[k];
        }
    }

    __device__ T* data() const { return at_.data; }
    __device__ size_t shape(int k) const { return detail::check_index(k, kAxes), at_.shape[k]; }
    // In bytes, as in NumPy.
    __device__ long long stride(int k) const {
        return detail::check_index(k, kAxes), at_.strides[k];
    }
    __device__ bool empty() const { return size() == 0; }

    __device__ size_t size() const {
        size_t count = 1;
        for (int k = 0; k < kAxes; ++k) count *= at_.shape[k];
        return count;
    }

    template <class... Indices>
    __device__ T& operator()(Indices... indices) const {
        static_assert(sizeof...(Indices) == kAxes, "give one index for each dimension");
        const size_t index[kAxes] = {size_t(indices)...};
        detail::i64 offset = 0;
        for (int k = 0; k < kAxes; ++k) offset += step(k, index[k]);
        return *shifted(offset);
    }

    // An element of a one-dimensional span, else the span of one row.
    __device__ decltype(auto) operator[](size_t i) const {
        if constexpr (kAxes == 1) {
            return (*this)(i);
        } else {
            span<T, kAxes - 1> row;
            row.at_.data = shifted(step(0, i));
            for (int k = 1; k < kAxes; ++k) {
                row.at_.shape[k - 1] = at_.shape[k];
                row.at_.strides[k - 1] = at_.strides[k];
            }
            return row;
        }
    }

    __device__ iterator begin() const { return {this, 0}; }
    __device__ iterator end() const { return {this, at_.shape[0]}; }

private:
    template <class, int>
    friend class span;

    __device__ detail::i64 step(int k, size_t index) const {
        detail::check_index(index, at_.shape[k]);
        return detail::i64(index) * at_.strides[k];
    }

    __device__ T* shifted(detail::i64 bytes) const { return (T*)((const char*)at_.data + bytes); }

    detail::SpanLayout<T, kAxes> at_{};
};

}  // namespace cunest
