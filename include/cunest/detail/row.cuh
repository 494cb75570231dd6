// One row of `rows`: a chain of chunks from the newest to the oldest, none of them empty.
#pragma once

#include "chunks.cuh"

namespace cunest::detail {

template <class T>
class RowWriter;

template <class T>
class Row : public Assignable {
    template <class Item>
    class Iterator {
    public:
        __device__ Iterator() {}
        __device__ explicit Iterator(BagSegment* newest) : newest_(newest) { advance(); }
        __device__ Item& operator*() const { return *in_global_memory(at_); }
        __device__ Item* operator->() const { return in_global_memory(at_); }
        __device__ bool operator==(const Iterator& other) const { return at_ == other.at_; }
        __device__ bool operator!=(const Iterator& other) const { return at_ != other.at_; }

        __device__ Iterator& operator++() {
            if (++at_ == stop_) advance();
            return *this;
        }

    private:
        __device__ void advance() {
            at_ = nullptr;
            if (chunk_ == newest_) return;
            BagSegment* next = in_global_memory(newest_);
            while (next->older != chunk_) next = in_global_memory(next->older);
            chunk_ = next;
            at_ = items(next);
            stop_ = at_ + next->count;
        }

        BagSegment *newest_ = nullptr, *chunk_ = nullptr;
        Item *at_ = nullptr, *stop_ = nullptr;
    };

public:
    using value_type = T;
    using iterator = Iterator<T>;
    using const_iterator = Iterator<const T>;

    __device__ constexpr Row() : newest_(nullptr) {}
    __device__ Row(Row&& other) noexcept : newest_(nullptr) { *this = cunest::move(other); }
    __device__ ~Row() { dispose(newest_); }

    // If a copy to another nest finds no memory, this row is empty and `other` keeps its elements.
    __device__ Row& operator=(Row&& other) noexcept {
        BagSegment* taken = other.newest_;
        if (taken != nullptr && crosses_nests(this, heap::nest_of(taken))) {
            taken = moved_here(other);
        } else {
            other.newest_ = nullptr;
        }
        replace(taken);
        return *this;
    }

    __device__ size_t size() const { return newest_ ? newest_->before + newest_->count : 0; }
    __device__ bool empty() const { return newest_ == nullptr; }

    // These follow the chain, so iterating is quicker.
    __device__ T& operator[](size_t i) { return *find(i); }
    __device__ const T& operator[](size_t i) const { return *find(i); }
    __device__ T& at(size_t i) { return require_index(i, size()), *find(i); }
    __device__ const T& at(size_t i) const { return require_index(i, size()), *find(i); }

    __device__ iterator begin() { return iterator(newest_); }
    __device__ const_iterator begin() const { return const_iterator(newest_); }
    __device__ iterator end() { return {}; }
    __device__ const_iterator end() const { return {}; }

    __device__ void clear() { replace(nullptr); }

    // Not inlined, since the copy of a recursive type comes back here.
    __device__ __attribute__((noinline)) bool assign(const Row& other) {
        if (other.empty()) return clear(), true;
        BagSegment* copy = one_chunk(other.size());
        if (copy == nullptr) return false;
        T* place = items(copy);
        bool whole = true;
        for (const T& item : other) whole &= Element<T>::copy(place++, item);
        replace(copy);
        return whole;
    }

private:
    friend class RowWriter<T>;

    __device__ static T* items(BagSegment* chunk) {
        return reinterpret_cast<T*>(reinterpret_cast<char*>(chunk) +
                                    chunk_header_bytes(alignof(T)));
    }

    __device__ T* find(size_t i) const {
#ifdef CUNEST_CHECKED
        require_index(i, size());
#endif
        BagSegment* chunk = in_global_memory(newest_);
        while (i < chunk->before) chunk = in_global_memory(chunk->older);
        return items(chunk) + (i - chunk->before);
    }

    // Its elements are raw memory.
    __device__ BagSegment* one_chunk(u64 count) {
        const u64 bytes = chunk_header_bytes(alignof(T)) + count * sizeof(T);
        void* block = allocate_block(heap::nest_for(this), bytes, alignof(T));
        return block ? ::new (Place{block}) BagSegment{nullptr, 0, count, count} : nullptr;
    }

    __device__ __attribute__((noinline)) BagSegment* moved_here(Row& other) {
        BagSegment* chunk = one_chunk(other.size());
        if (chunk == nullptr) return nullptr;
        T* place = items(chunk);
        for (T& item : other) Element<T>::move(place++, item);
        other.clear();
        return chunk;
    }

    // The old elements go last: the new ones may have been part of one.
    __device__ void replace(BagSegment* newest) {
        BagSegment* old = newest_;
        newest_ = newest;
        dispose(old);
    }

    __device__ static void dispose(BagSegment* chunk) {
        while (chunk != nullptr) {
            BagSegment* older = chunk->older;
            destroy_range(items(chunk), items(chunk) + chunk->count);
            opaque (&release_block)(chunk);
            chunk = older;
        }
    }

    union {
        T* item_type_;  // never used: it is how a cubin's debug information tells what T is
        BagSegment* newest_;
    };
};

}  // namespace cunest::detail
