// Writes one row in one pass.
//
// The lanes of a warp write to rows that lie far apart, so each store costs a memory transaction,
// whatever its size. Small elements therefore wait in registers until they fill a granule.
#pragma once

#include "row.cuh"

namespace cunest::detail {

template <class T>
class RowWriter {
    static constexpr bool kHolds = __is_trivially_copyable(T) && 8 % sizeof(T) == 0;
    static constexpr u32 kBatch = kHolds ? heap::kGranule / sizeof(T) : 1;

public:
    __device__ explicit RowWriter(Row<T>& row) : row_(row) {
        if (const u32 bytes = usual_first_chunk()) extend(bytes);
    }

    RowWriter(const RowWriter&) = delete;
    RowWriter& operator=(const RowWriter&) = delete;

    // What the row held until now is freed.
    __device__ ~RowWriter() {
        if constexpr (kHolds) store_rest();
        note_row_bytes(size() * sizeof(T));
        if (chunk_ != nullptr) in_global_memory(chunk_)->count = count_;
        const bool unused = count_ == 0;
        row_.replace(unused ? nullptr : chunk_);
        if (unused) Row<T>::dispose(chunk_);
    }

    // False once memory has run out. The row then ends before the first element that was lost.
    __device__ bool push_back(const T& value) {
        if constexpr (kHolds) {
            return hold(value);
        } else {
            T* place = claim();
            return place != nullptr && Element<T>::copy(place, value);
        }
    }

    __device__ bool push_back(T&& value) {
        if constexpr (kHolds) {
            return hold(value);
        } else {
            T* place = claim();
            if (place != nullptr) Element<T>::move(place, value);
            return place != nullptr;
        }
    }

    template <class... Args>
    __device__ bool emplace_back(Args&&... args) {
        return push_back(build<T>(0, static_cast<Args&&>(args)...));
    }

    __device__ size_t size() const { return before_ + count_; }
    __device__ bool empty() const { return size() == 0; }

private:
    struct alignas(heap::kGranule) Held {
        u32 words[4];
    };

    __device__ T* claim() {
        if (count_ == capacity_ && !extend(0)) return nullptr;
        return Row<T>::items(in_global_memory(chunk_)) + count_++;
    }

    __device__ bool hold(const T& value) {
        u64 bits = 0;
        memcpy(&bits, &value, sizeof(T));
        shift_in(bits);
        if (++count_ % kBatch == 0) store(kBatch, 0);
        return !failed_;
    }

    // Registers cannot be indexed, so each new element enters at the top and moves the others down.
    __device__ void shift_in(u64 bits) {
        const u32 all[] = {held_.words[0], held_.words[1], held_.words[2],
                           held_.words[3], u32(bits),      u32(bits >> 32)};
        for (u32 k = 0; k < 4; ++k) {
            if constexpr (sizeof(T) >= 4) {
                held_.words[k] = all[k + sizeof(T) / 4];
            } else {
                held_.words[k] = all[k] >> 8 * sizeof(T) | all[k + 1] << (32 - 8 * sizeof(T));
            }
        }
    }

    // A row that never left the registers gets a chunk of one granule.
    __device__ void store_rest() {
        const u32 rest = count_ % kBatch;
        if (rest == 0) return;
        for (u32 k = 1; k < kBatch; ++k) {
            if (k >= rest) shift_in(0);
        }
        store(rest, chunk_ == nullptr ? sizeof(BagSegment) + heap::kGranule : 0);
    }

    // The last `count` elements. A capacity is a whole number of batches.
    __device__ void store(u32 count, u32 chunk_bytes) {
        if (count_ > capacity_) {
            count_ -= count;
            if (!extend(chunk_bytes)) return;
            count_ = count;
        }
        T* place = Row<T>::items(in_global_memory(chunk_)) + (count_ - count);
#ifdef CUNEST_CPU
        memcpy(static_cast<void*>(place), &held_, sizeof held_);
#else
        *reinterpret_cast<uint4*>(place) = {held_.words[0], held_.words[1], held_.words[2],
                                            held_.words[3]};
#endif
    }

    // After a failure it does not try again, since a row must have no gap.
    __device__ bool extend(u32 bytes) {
        if (failed_) return false;
#ifdef ROWS_DIRECT
        const Chunk next = new_chunk(&row_, chunk_, bytes, sizeof(T), alignof(T));
#else
        const Chunk next = opaque(&new_chunk)(&row_, chunk_, bytes, sizeof(T), alignof(T));
#endif
        failed_ = next.segment == nullptr || never_true();
        if (failed_) return false;
        before_ += count_;
        chunk_ = next.segment;
        capacity_ = next.capacity;
        count_ = 0;
        return true;
    }

    Row<T>& row_;
    BagSegment* chunk_ = nullptr;
    u64 before_ = 0;  // elements in older chunks
    u32 count_ = 0;   // in this chunk and in `held_`
    u32 capacity_ = 0;
    bool failed_ = false;
    Held held_{};
};

}  // namespace cunest::detail
