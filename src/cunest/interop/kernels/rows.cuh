// Copies between columns and rows. Types are erased, so one build serves every schema: a copy moves
// units of 1 to 16 bytes, and every parameter is made of 8-byte words.
#pragma once

#include "scan.cuh"

// The same field of many values.
struct Slots {
    char* base;
    i64 stride;

    __device__ char* operator[](u64 i) const { return base + i64(i) * stride; }
};

// How a slot leads to its row. Each kind of slot starts with a pointer.
struct RowFormat {
    u64 item_bytes;
    u64 unit;        // the items' alignment
    u64 dimensions;  // lengths that follow the pointer, before a capacity. A bare pointer has none.
    u64 header;      // bytes before the items of a bag's segment, else 0
    u64 terminator;  // 1 in a string
};

struct alignas(16) Unit16 {
    u64 low, high;
};

template <class Copy>
__device__ void with_unit(u64 bytes, Copy copy) {
    if (bytes == 1) copy(u8());
    if (bytes == 2) copy(cunest::detail::u16());
    if (bytes == 4) copy(u32());
    if (bytes == 8) copy(u64());
    if (bytes == 16) copy(Unit16());
}

// Either side may have a list of the slots to use, in place of the first `count`.
extern "C" __global__ void copy_slots(Slots to, const u64* to_rows, Slots from,
                                      const u64* from_rows, u64 count, u64 units_each, u64 unit) {
    const u64 i = thread_index(), slot = units_each == 1 ? i : i / units_each;
    if (slot >= count) return;
    with_unit(unit, [&](auto zero) {
        using Unit = decltype(zero);
        const u64 k = i - slot * units_each;
        reinterpret_cast<Unit*>(to[to_rows ? to_rows[slot] : slot])[k] =
            reinterpret_cast<const Unit*>(from[from_rows ? from_rows[slot] : slot])[k];
    });
}

extern "C" __global__ void spread_bits(Slots to, const u8* bits, u64 skipped, u64 count) {
    const u64 i = thread_index(), bit = skipped + i;
    if (i < count) *to[i] = bits[bit / 8] >> bit % 8 & 1;
}

// Offsets of 32 or 64 bits, as the 64-bit ones that the other kernels take.
extern "C" __global__ void widen_offsets(u64* to, const void* from, u64 count, u64 width,
                                         u64 is_signed, u64 shift) {
    const u64 i = thread_index();
    if (i >= count) return;
    const u64 offset =
        width == 4 ? static_cast<const u32*>(from)[i] : static_cast<const u64*>(from)[i];
    to[i] = shift + (width == 4 && is_signed ? u64(int(offset)) : offset);
}

// Each warp moves this many consecutive units. Work is shared out by units and not by rows, so one
// long row is as quick as many short ones.
constexpr u32 kUnitsInWarp = 1024;
// The lanes that take turns over them. A processor's core is quicker without turns.
#ifdef CUNEST_CPU
constexpr u32 kLanes = 1;
#else
constexpr u32 kLanes = 32;
#endif
// Loads that a thread has in flight before it stores.
constexpr u32 kBatch = 4;

// Finds the units of a column in their rows, in rising order.
template <class Unit>
struct RowCursor {
    Slots slots;
    const u64* offsets;
    u64 rows, units_each, header;
    u64 row = 0, begin = 0, end = 0;  // these two bound the piece: a row, or a segment of one
    char* block = nullptr;

    __device__ Unit* find(u64 unit) {
        if (unit >= end) {
            seek(unit);
            if (header != 0) enter_segment(unit - begin);
        }
        return cunest::detail::in_global_memory(reinterpret_cast<Unit*>(block)) + (unit - begin);
    }

    __device__ void enter_segment(u64 unit_in_row) {
        auto* segment = reinterpret_cast<cunest::detail::BagSegment*>(block);
        for (; unit_in_row < segment->before * units_each; segment = segment->older) {
            end = begin + segment->before * units_each;
        }
        begin += segment->before * units_each;
        block = reinterpret_cast<char*>(segment) + header;
    }

    // The first search is over all rows; later ones gallop, since the row is usually the next.
    __device__ void seek(u64 unit) {
        u64 high = rows;
        if (block != nullptr) {
            u64 step = 1;
            for (row += header == 0; row + step < rows && offsets[row + step] * units_each <= unit;
                 step *= 2) {
                row += step;
            }
            if (row + step < rows) high = row + step;
        }
        while (high - row > 1) {
            const u64 middle = (row + high) / 2;
            if (offsets[middle] * units_each <= unit) {
                row = middle;
            } else {
                high = middle;
            }
        }
        begin = offsets[row] * units_each;
        end = offsets[row + 1] * units_each;
        block = *reinterpret_cast<char**>(slots[row]);
    }
};

template <bool kGather, class Unit>
__device__ void move_by_units(Unit* column, Slots slots, const u64* offsets, u64 rows,
                              RowFormat format) {
    const u64 units_each = format.item_bytes / sizeof(Unit), end = offsets[rows] * units_each;
    const u64 thread = thread_index();
    u64 unit = offsets[0] * units_each + thread / 32 * kUnitsInWarp + thread % 32;
    if (thread % 32 >= kLanes) return;
    RowCursor<Unit> cursor{slots, offsets, rows, units_each, format.header};
    for (u32 done = 0; done < kUnitsInWarp / kLanes && unit < end;
         done += kBatch, unit += kLanes * kBatch) {
        Unit* targets[kBatch];
        Unit values[kBatch];
#pragma unroll
        for (u32 k = 0; k < kBatch; ++k) {
            if (unit + kLanes * k >= end) break;
            Unit* in_row = cursor.find(unit + kLanes * k);
            Unit* in_column = column + unit + kLanes * k;
            targets[k] = kGather ? in_column : in_row;
            values[k] = *(kGather ? in_row : in_column);
        }
#pragma unroll
        for (u32 k = 0; k < kBatch; ++k) {
            if (unit + kLanes * k < end) *targets[k] = values[k];
        }
    }
}

template <class Unit>
__device__ void copy_units(Unit* to, const Unit* from, u32 first, u32 count, u32 step) {
    constexpr u32 kLoads = sizeof(Unit) <= 4 ? 2 * kBatch : kBatch;
    for (u32 unit = first; unit < count; unit += kLoads * step) {
        Unit values[kLoads];
#pragma unroll
        for (u32 k = 0; k < kLoads; ++k) {
            if (unit + k * step < count) values[k] = from[unit + k * step];
        }
#pragma unroll
        for (u32 k = 0; k < kLoads; ++k) {
            if (unit + k * step < count) to[unit + k * step] = values[k];
        }
    }
}

// Where no row is long, giving each a few lanes saves the searches, and is about twice as quick.
template <bool kGather, class Unit>
__device__ void move_by_rows(Unit* column, Slots slots, const u64* offsets, u64 rows,
                             RowFormat format, u32 lanes) {
    const u64 row = thread_index() >> (__ffs(lanes) - 1);
    const u32 lane = threadIdx.x & (lanes - 1), step = lanes < kLanes ? lanes : kLanes;
    if (row >= rows || lane >= step) return;
    const u64 units_each = format.item_bytes / sizeof(Unit), first = offsets[row] * units_each;
    char* block = *reinterpret_cast<char**>(slots[row]);
    for (u32 end = u32(offsets[row + 1] * units_each - first), begin; end != 0; end = begin) {
        Unit* in_row =
            reinterpret_cast<Unit*>(cunest::detail::in_global_memory(block) + format.header);
        begin = 0;
        if (format.header != 0) {
            const auto* segment = reinterpret_cast<const cunest::detail::BagSegment*>(block);
            begin = u32(segment->before * units_each);
            block = reinterpret_cast<char*>(segment->older);
        }
        Unit* in_column = column + first + begin;
        copy_units(kGather ? in_column : in_row, kGather ? in_row : in_column, lane, end - begin,
                   step);
    }
}

extern "C" __global__ void move_any_rows(char* column, Slots slots, const u64* offsets, u64 rows,
                                         RowFormat format, u64 gather) {
    with_unit(format.unit, [&](auto zero) {
        auto* units = reinterpret_cast<decltype(zero)*>(column);
        if (gather) return move_by_units<true>(units, slots, offsets, rows, format);
        move_by_units<false>(units, slots, offsets, rows, format);
    });
}

// `lanes` is a power of two, up to a warp.
extern "C" __global__ void move_short_rows(char* column, Slots slots, const u64* offsets, u64 rows,
                                           RowFormat format, u64 gather, u64 lanes) {
    with_unit(format.unit, [&](auto zero) {
        auto* units = reinterpret_cast<decltype(zero)*>(column);
        if (gather) return move_by_rows<true>(units, slots, offsets, rows, format, u32(lanes));
        move_by_rows<false>(units, slots, offsets, rows, format, u32(lanes));
    });
}
