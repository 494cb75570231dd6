// `flatten` in one launch: it checks and measures the rows, adds their lengths up, copies their
// items and writes the result's root. The host has only guessed how much room the items need.
#pragma once

#include "measure.cuh"
#include "place.cuh"

// It starts as zeros. interop/flatten.py reads the first three words.
struct Progress {
    u64 items;
    u64 bad;       // as in `Totals`
    u64 longest;   // of the rows that were left, as too long for one warp or for the room
    u64 tiles[1];  // for each block of rows: a sum, below one of the two flags
};

constexpr u64 kOwnSum = 1ull << 62, kSumSoFar = 2ull << 62;

// The items in all earlier tiles, for one whole warp. Blocks start in order, so those that it waits
// for have started.
__device__ inline u64 items_before(volatile u64* tiles, u64 tile, u64 own) {
    const u32 lane = threadIdx.x;
    if (lane == 0) tiles[tile] = kOwnSum | own;
    u64 sum = 0;
    for (i64 other = i64(tile) - 1 - lane;; other -= 32) {
        u64 word = kSumSoFar;
        while (other >= 0 && (word = tiles[other]) == 0) __nanosleep(20);
        const u32 complete = __ballot_sync(~0u, word >= kSumSoFar);
        if ((complete & ((1u << lane) - 1)) == 0) sum += word % kOwnSum;
        if (complete != 0) break;
    }
    for (u32 step = 16; step != 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (lane == 0) tiles[tile] = kSumSoFar | (sum + own);
    return sum;
}

// One piece of a row from each lane, as if they lay end to end. Positions count units.
struct Pieces {
    u32 ends[32];
    u32 to[32];  // this and `from` are less the position at which the piece starts
    u64 from[32];
};

// The lanes take consecutive units, whichever pieces those are in, so none is idle.
template <class Unit>
__device__ void gather_pieces(Pieces& pieces, Unit* column, u64 from, u32 to, u32 count) {
    const u32 lane = threadIdx.x % 32;
    u32 end = count;
    for (u32 step = 1; step < 32; step *= 2) {
        const u32 below = __shfl_up_sync(~0u, end, step);
        if (lane >= step) end += below;
    }
    pieces.ends[lane] = end;
    pieces.to[lane] = to - (end - count);
    pieces.from[lane] = from - (end - count) * sizeof(Unit);
    __syncwarp();
    constexpr u32 kLoads = sizeof(Unit) <= 4 ? 8 : 32 / sizeof(Unit);
    const u32 total = pieces.ends[31];
    for (u32 first = lane; first < total; first += 32 * kLoads) {
        Unit values[kLoads];
        u32 targets[kLoads];
#pragma unroll
        for (u32 k = 0; k < kLoads; ++k) {
            const u32 unit = min(first + 32 * k, total - 1);
            u32 piece = 0;
#pragma unroll
            for (u32 step = 16; step != 0; step /= 2) {
                if (pieces.ends[piece + step - 1] <= unit) piece += step;
            }
            targets[k] = pieces.to[piece] + unit;
            values[k] = *cunest::detail::in_global_memory(
                reinterpret_cast<const Unit*>(pieces.from[piece] + unit * sizeof(Unit)));
        }
#pragma unroll
        for (u32 k = 0; k < kLoads; ++k) {
            if (first + 32 * k < total) column[targets[k]] = values[k];
        }
    }
    __syncwarp();
}

// A warp's rows, which have been checked. A row's items go to `column` from unit `to` on.
template <class Unit>
__device__ void gather_rows(Pieces& pieces, Unit* column, u64 address, u32 to, u32 units,
                            RowFormat format) {
    const u32 each = u32(format.item_bytes / sizeof(Unit));
    do {
        u64 older = 0;
        u32 before = 0;
        if (format.header != 0 && units != 0) {
            const auto* segment = reinterpret_cast<const cunest::detail::BagSegment*>(address);
            older = reinterpret_cast<u64>(segment->older);
            before = u32(segment->before) * each;
        }
        gather_pieces(pieces, column, address + format.header, to + before, units - before);
        address = older, units = before;
    } while (__any_sync(~0u, units != 0));
}

// The result's slabs: one for the root, then those of the offsets, then room for the items.
struct Result {
    char* arena;
    u64 owner, first, offset_slabs, most_items;

    __device__ char* memory(u64 slab) const {
        return arena + cunest::heap::slab_offset(u32(first + slab));
    }

    // For a whole block of threads.
    __device__ void open(u64 slab, u64 bytes) const {
        const Spans spans{arena, owner};
        for (u32 i = threadIdx.x; i < slabs_of(bytes); i += kBlock) {
            spans.describe(u32(first + slab), i, cunest::heap::kLarge, slabs_of(bytes), bytes);
        }
    }

    // If the items do not fit, the host finds them a block.
    __device__ void finish(u64 rows, u64 items, u64 item_bytes) const {
        using Header = cunest::detail::VectorLayout<char>;
        if (items > most_items) items = 0;
        open(0, 2 * sizeof(Header));
        open(1, 8 * (rows + 1));
        open(1 + offset_slabs, items * item_bytes);
        if (threadIdx.x != 0) return;
        Header* root = reinterpret_cast<Header*>(memory(0));
        root[0] = {memory(1), rows + 1, rows + 1};
        root[1] = {items != 0 ? memory(1 + offset_slabs) : nullptr, items, items};
    }
};

// The ranges of `Holdings` come as a parameter, which is quicker than a copy ahead of the launch.
constexpr u32 kMostRanges = 64;
struct FewRanges {
    Range items[kMostRanges];
};

// A thread for each row, and one more. A warp with more than `most_units` leaves them to the host,
// since it would keep the rest of the device waiting.
extern "C" __global__ void __launch_bounds__(kBlock, 6)
    flatten_rows(Progress* progress, u64 rows, u64 most_units, Slots slots, RowFormat format,
                 Result result, Holdings held, FewRanges few) {
    __shared__ u64 tile_items, tile_start;
    __shared__ Pieces pieces[kBlock / 32];
    __shared__ Range ranges[kMostRanges];
    const u64 tile = blockIdx.x, row = thread_index();
    const u64* slot = reinterpret_cast<const u64*>(slots[row]);
    const u64 address = row < rows ? slot[0] : 0;
    if (threadIdx.x < held.runs.count + held.borrowed.count) {
        ranges[threadIdx.x] = few.items[threadIdx.x];
    }
    held.runs.items = ranges, held.borrowed.items = ranges + held.runs.count;
    __syncthreads();
    u64 length = row < rows ? row_length(slot, format, held) : 0;
    if (length == kRefused) atomicMax(&progress->bad, ~row), length = 0;
    u64 start = sum_before(length);
    if (threadIdx.x == kBlock - 1) tile_items = start + length;
    __syncthreads();
    if (threadIdx.x < 32) {
        const u64 before = items_before(progress->tiles, tile, tile_items);
        if (threadIdx.x == 0) tile_start = before;
    }
    __syncthreads();
    start += tile_start;
    if (row <= rows) reinterpret_cast<u64*>(result.memory(1))[row] = start;
    if (row == rows) progress->items = start;
    if (tile == rows / kBlock) result.finish(rows, tile_start + tile_items, format.item_bytes);

    const u64 first = __shfl_sync(~0u, start, 0), end = __shfl_sync(~0u, start + length, 31);
    if (first == end) return;
    if (end > result.most_items || (end - first) * format.item_bytes > most_units * format.unit) {
        if (length > *static_cast<volatile u64*>(&progress->longest)) {
            atomicMax(&progress->longest, length);
        }
        return;
    }
    char* column = result.memory(1 + result.offset_slabs) + first * format.item_bytes;
    with_unit(format.unit, [&](auto zero) {
        const u32 each = u32(format.item_bytes / sizeof zero);
        gather_rows(pieces[threadIdx.x / 32], reinterpret_cast<decltype(zero)*>(column), address,
                    u32(start - first) * each, u32(length) * each, format);
    });
}
