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
    static constexpr u32 kStored = kHolds ? heap::kGranule : sizeof(T);  // bytes at a time
    static constexpr u64 kFailed = 1ull << 63;

public:
    __device__ explicit RowWriter(Row<T>& row) : row_(&row) {
#ifndef CUNEST_CPU
        // The destructor reads what the row holds now.
        asm volatile("prefetch.global.L2 [%0];" ::"l"(&row));
#endif
        if (const u32 bytes = usual_first_chunk()) extend(bytes);
    }

    RowWriter(const RowWriter&) = delete;
    RowWriter& operator=(const RowWriter&) = delete;

    // What the row held until now is freed.
    __device__ ~RowWriter() {
        if (notes_row_bytes()) note_row_bytes(size() * sizeof(T));
        if constexpr (kHolds) store_rest();
        BagSegment* chunk = chunk_;
        const bool unused = next_ == reinterpret_cast<u64>(chunk) + kHeader;
        if (chunk != nullptr && !failed()) in_global_memory(chunk)->count = count_in(chunk);
        in_global_memory(row_)->replace(unused ? nullptr : chunk);
        if (unused) Row<T>::dispose(chunk);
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

    __device__ size_t size() const {
        const BagSegment* chunk = chunk_;
        if (chunk == nullptr) return failed() ? 0 : next_ / sizeof(T);
        return chunk->before + (failed() ? chunk->capacity : count_in(chunk));
    }

    __device__ bool empty() const { return size() == 0; }

private:
    static constexpr u32 kHeader = chunk_header_bytes(alignof(T));

    __device__ bool failed() const { return next_ >= kFailed; }

    __device__ u32 count_in(const BagSegment* chunk) const {
        return u32(next_ - reinterpret_cast<u64>(chunk) - kHeader) / u32(sizeof(T));
    }

    __device__ T* claim() {
        if (u32(next_) == end_ && !extend(0)) return nullptr;
        next_ += sizeof(T);
        return in_global_memory(reinterpret_cast<T*>(next_)) - 1;
    }

    __device__ bool hold(const T& value) {
        u64 bits = 0;
        memcpy(&bits, &value, sizeof(T));
        shift_in(bits);
        next_ += sizeof(T);
        if (next_ % kStored == 0) store(kStored, 0);
        return !failed();
    }

    // Registers cannot be indexed, so each new element enters at the top and moves the others down.
    __device__ void shift_in(u64 bits) {
        const u32 all[] = {held_[0], held_[1], held_[2], held_[3], u32(bits), u32(bits >> 32)};
        for (u32 k = 0; k < 4; ++k) {
            if constexpr (sizeof(T) >= 4) {
                held_[k] = all[k + sizeof(T) / 4];
            } else {
                held_[k] = all[k] >> 8 * sizeof(T) | all[k + 1] << (32 - 8 * sizeof(T));
            }
        }
    }

    // A row that never left the registers gets a chunk of one granule.
    __device__ void store_rest() {
        const u32 rest = next_ % kStored;
        if (rest == 0) return;
        for (u32 bytes = sizeof(T); bytes < kStored; bytes += sizeof(T)) {
            if (bytes >= rest) shift_in(0);
        }
        store(rest, next_ == rest ? kHeader + kStored : 0);
    }

    // The last `bytes` that were pushed. A chunk has room for a whole number of granules.
    __device__ void store(u32 bytes, u32 chunk_bytes) {
        if (u32(next_) - bytes == end_) {
            // In memory during the call, for the same reason as `row_`.
            const volatile u32 kept[] = {held_[0], held_[1], held_[2], held_[3]};
            const bool extended = extend(chunk_bytes);
            for (u32 k = 0; k < 4; ++k) held_[k] = kept[k];
            if (!extended) return;
            next_ += bytes;
        }
#ifdef CUNEST_CPU
        memcpy(reinterpret_cast<void*>(next_ - bytes), held_, sizeof held_);
#else
        *in_global_memory(reinterpret_cast<uint4*>(next_ - bytes)) = {held_[0], held_[1], held_[2],
                                                                      held_[3]};
#endif
    }

    // After a failure it does not try again, since a row must have no gap.
    __device__ bool extend(u32 bytes) {
        Chunk chunk{};
        if (!failed()) chunk = opaque(&new_chunk)(row_, chunk_, bytes, sizeof(T), alignof(T));
        if (chunk.segment == nullptr) {
            next_ = kFailed, end_ = let_lanes_rejoin();
            return false;
        }
        chunk_ = chunk.segment;
        next_ = reinterpret_cast<u64>(chunk.segment) + kHeader;
        end_ = u32(next_) + chunk.capacity * u32(sizeof(T));
        return true;
    }

    // The user's loop must keep its registers through the call to `new_chunk`, and with more of
    // them fewer threads run at once. These two are seldom used. `volatile` puts them in memory
    // under CUDA 13.5, though not under 13.0.
    Row<T>* volatile row_;
    BagSegment* volatile chunk_ = nullptr;
    u64 next_ = 0;  // where the next element belongs. With no chunk it counts from 0, or `kFailed`.
    u32 end_ = 0;   // the low half of the address at which the chunk is full
    u32 held_[4] = {};
};

}  // namespace cunest::detail
