// Drops a list's flagged elements and closes the gaps, in place.
//
// 1. Tiles of elements are marked: one bit for each that stays. The others' containers are freed.
// 2. The block that completes the marks adds up the tiles' counts.
// 3. Chunks of bytes move down through shared memory. A chunk lands on at most two chunks, neither
//    later than itself, and waits until those have been read. Chunks ignore the elements' bounds,
//    so an element may have any size.
//
// Blocks draw tiles and chunks in order from a counter, so whatever one waits for is under way.
#pragma once

#include "dispose.cuh"
#include "meeting.cuh"

namespace cunest::lists {

// Freeing is slow, so it is spread over more blocks.
constexpr u32 kMarksEach = kOwnsMemory ? 2 : 16;
constexpr u32 kTileItems = kBlock * kMarksEach;
constexpr u32 kTileGroups = kTileItems / 32;

constexpr u32 kChunkUnits = 32768 / kUnitBytes;
constexpr u32 kChunkGroups = kChunkUnits / kUnitsEach / 32 + 2;
constexpr u32 kLoadsInFlight = kUnitBytes >= 8 ? 8 : 16;
static_assert(kTileGroups <= kBlock && kChunkUnits % (kBlock * kLoadsInFlight) == 0);

// Left alone, the compiler takes so many registers that only two blocks fit on a multiprocessor.
// Four fit without spilling only where a few wide loads move the bytes.
constexpr u32 kResidentBlocks = kUnitBytes >= 8 && !kOwnsMemory ? 4 : 3;

// 32 adjacent elements.
struct alignas(8) Group {
    u32 staying;  // a bit for each
    u32 before;   // how many stay in the earlier groups of its tile

    __device__ bool stays(u32 i) const { return staying >> i & 1; }
    __device__ u32 rank(u32 i) const { return before + __popc(staying & ((1u << i) - 1)); }
};

// The scratch memory starts with this. The list's header points to it while the kernel runs.
struct Removal {
    char* items;
    void* allocated;  // null in the list's spare capacity
    u64 tiles_drawn, tiles_marked, chunks_drawn;
    u64 staying;
    u64 is_counted;
};

struct Scratch {
    Removal* removal;
    u64 size;

    // The position after the last element has a tile too.
    __device__ u64 tiles() const { return size / kTileItems + 1; }
    __device__ u64 chunks() const { return (size * kUnitsEach + kChunkUnits - 1) / kChunkUnits; }
    __device__ u64 bytes() const {
        return sizeof(Removal) + tiles() * (8 + kTileGroups * sizeof(Group)) + chunks() * 4;
    }

    // How many stay in each tile and, once they are added up, before it.
    __device__ u64* tile_counts() const { return reinterpret_cast<u64*>(removal + 1); }
    __device__ Group* groups() const { return reinterpret_cast<Group*>(tile_counts() + tiles()); }
    __device__ u32* was_read() const {
        return reinterpret_cast<u32*>(groups() + tiles() * kTileGroups);
    }
};

struct Flag {
    u64 offset;
    u64 is_behind_pointer;

    __device__ bool is_set(const char* item) const {
        if (kItemBytes == sizeof item && is_behind_pointer) {
            item = *reinterpret_cast<const char* const*>(item);
            if (item == nullptr) return false;
        }
        return item[offset] != 0;
    }
};

// The sum of `value` over the block's earlier threads.
__device__ inline u64 sum_before(u64 value) {
    __shared__ u64 warp_sums[kBlock / 32];
    const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    u64 sum = value;
    for (u32 step = 1; step < 32; step *= 2) {
        const u64 below = __shfl_up_sync(~0u, sum, step);
        if (lane >= step) sum += below;
    }
    if (lane == 31) warp_sums[warp] = sum;
    __syncthreads();
    for (u32 w = 0; w < warp; ++w) sum += warp_sums[w];
    return sum - value;
}

__device__ inline u64 draw(u64* counter) {
    return for_block([=] { return heap::fetch_add(counter, 1ull); });
}

__device__ inline void mark_tile(Scratch scratch, char* items, u64 tile, Flag flag) {
    __shared__ u32 staying[kTileGroups];
    const u64 first = tile * kTileItems + threadIdx.x;
    char* const mine = items + first * kItemBytes;
    bool flagged[kMarksEach];
#pragma unroll
    for (u32 k = 0; k < kMarksEach; ++k) {
        flagged[k] =
            first + k * kBlock < scratch.size && flag.is_set(mine + k * kBlock * kItemBytes);
    }
#pragma unroll
    for (u32 k = 0; k < kMarksEach; ++k) {
        const u32 bits = __ballot_sync(~0u, first + k * kBlock < scratch.size && !flagged[k]);
        if (threadIdx.x % 32 == 0) staying[(k * kBlock + threadIdx.x) / 32] = bits;
    }
    __syncthreads();
    const u32 bits = threadIdx.x < kTileGroups ? staying[threadIdx.x] : 0;
    const u32 before = u32(sum_before(__popc(bits)));
    if (threadIdx.x < kTileGroups) {
        scratch.groups()[tile * kTileGroups + threadIdx.x] = {bits, before};
    }
    if (threadIdx.x == kTileGroups - 1) scratch.tile_counts()[tile] = before + __popc(bits);

    const u64 tiles = scratch.tiles();
    for (u64 c = tile + threadIdx.x * tiles; c < scratch.chunks(); c += kBlock * tiles) {
        scratch.was_read()[c] = 0;
    }
    if constexpr (kOwnsMemory) {
#pragma unroll
        for (u32 k = 0; k < kMarksEach; ++k) {
            if (flagged[k]) detail::opaque (&dispose)(mine + k * kBlock * kItemBytes);
        }
    }
}

__device__ inline void add_up_tiles(Scratch scratch) {
    const u64 tiles = scratch.tiles(), each = (tiles + kBlock - 1) / kBlock;
    const u64 first = threadIdx.x * each, end = first + each < tiles ? first + each : tiles;
    u64* const counts = scratch.tile_counts();
    u64 mine = 0;
    for (u64 i = first; i < end; ++i) mine += counts[i];
    u64 sum = sum_before(mine);
    for (u64 i = first; i < end; ++i) {
        const u64 count = counts[i];
        counts[i] = sum;
        sum += count;
    }
    if (threadIdx.x == kBlock - 1) scratch.removal->staying = sum;
    __syncthreads();
    if (threadIdx.x == 0) announce(&scratch.removal->is_counted, 1ull);
}

// How many elements stay. Every block returns only once all are marked and counted.
__device__ inline u64 mark(Scratch scratch, char* items, Flag flag) {
    Removal* const removal = scratch.removal;
    u64 marked = 0;
    for (u64 tile; (tile = draw(&removal->tiles_drawn)) < scratch.tiles(); ++marked) {
        mark_tile(scratch, items, tile, flag);
    }
    const bool completes = marked != 0 && for_block([=] {
                               heap::fence();
                               const u64 others = heap::fetch_add(&removal->tiles_marked, marked);
                               heap::fence();
                               return others + marked == scratch.tiles();
                           });
    if (completes) add_up_tiles(scratch);
    return for_block([=] { return await(&removal->is_counted, 1ull), removal->staying; });
}

__device__ inline void move_chunk(Scratch scratch, Unit* units, u64 chunk) {
    __shared__ Group groups[kChunkGroups];  // with `before` counted from the first of them
    __shared__ Unit staged[kChunkUnits];

    const u64 start = chunk * kChunkUnits, left = scratch.size * kUnitsEach - start;
    const u32 length = left < kChunkUnits ? u32(left) : kChunkUnits;
    const u64 first_item = start / kUnitsEach, first_group = first_item / 32;
    const auto staying_before = [=](u64 group) {
        return scratch.tile_counts()[group / kTileGroups] + scratch.groups()[group].before;
    };
    const u64 base = staying_before(first_group);
    for (u32 g = threadIdx.x; g < kChunkGroups && first_group + g <= scratch.size / 32;
         g += kBlock) {
        groups[g] = {scratch.groups()[first_group + g].staying,
                     u32(staying_before(first_group + g) - base)};
    }
    __syncthreads();

    // Where the chunk's unit `i` goes, or the next that stays, counted from element `base`.
    struct Target {
        u64 place;
        bool stays;
    };
    const u32 skipped = u32(start % kUnitsEach), lead = u32(first_item % 32);
    const auto target = [&](u32 i) -> Target {
        const u32 item = lead + (skipped + i) / kUnitsEach, within = (skipped + i) % kUnitsEach;
        const Group group = groups[item / 32];
        const bool stays = group.stays(item % 32);
        return {u64(group.rank(item % 32)) * kUnitsEach + (stays ? within : 0), stays};
    };
    const u64 lowest = target(0).place, to = base * kUnitsEach + lowest;
    const u32 count = u32(target(length).place - lowest);
    const bool moves = count != 0 && (to != start || count != length);

    for (u32 next = threadIdx.x; moves && next < length; next += kBlock * kLoadsInFlight) {
        Unit values[kLoadsInFlight];
        u32 places[kLoadsInFlight];
#pragma unroll
        for (u32 k = 0; k < kLoadsInFlight; ++k) {
            const u32 i = next + k * kBlock;
            const Target found = target(i < length ? i : 0);
            const bool stays = i < length && found.stays;
            places[k] = stays ? u32(found.place - lowest) : kChunkUnits;
            values[k] = stays ? units[start + i] : Unit{};
        }
#pragma unroll
        for (u32 k = 0; k < kLoadsInFlight; ++k) {
            if (places[k] != kChunkUnits) staged[places[k]] = values[k];
        }
    }
    __syncthreads();
    // Three warps, so that the round trips overlap.
    u32* const was_read = scratch.was_read();
    const u64 under = (threadIdx.x == 32 ? to : to + count - 1) / kChunkUnits;
    if (threadIdx.x == 0) announce(was_read + chunk, 1u);
    if (!moves) return;
    if ((threadIdx.x == 32 || threadIdx.x == 64) && under != chunk) await(was_read + under, 1u);
    __syncthreads();
    for (u32 i = threadIdx.x; i < count; i += kBlock) units[to + i] = staged[i];
}

// Gives the scratch, or `list.data` if there is no memory. A list that keeps changing usually
// has room for it behind its elements, and then the heap is left alone.
__device__ __attribute__((noinline)) inline char* start_removal(List* header, List list) {
    const u64 bytes = Scratch{nullptr, list.size}.bytes();
    const u64 used = round_up(list.size * kItemBytes, heap::kGranule);
    const bool allocates = used + bytes > list.capacity * kItemBytes;
    void* block = list.data + used;
    if (allocates) {
        // Whole slabs, which any later block can use. A small block would start a slab of its class
        // on each multiprocessor that ever prepared a removal.
        block = detail::allocate_block(heap::nest_for(header), round_up(bytes, heap::kSlabBytes),
                                       heap::kGranule);
        if (block == nullptr) return list.data;
    }
    *static_cast<Removal*>(block) = {list.data, allocates ? block : nullptr, 0, 0, 0, 0, 0};
    return static_cast<char*>(block);
}

__device__ inline void remove_flagged(List* header, Flag flag) {
    const Meeting met = meet(header, [=](List& list) {
        if (list.size != 0) list.data = detail::opaque(&start_removal)(header, list);
    });
    List list = met.list;
    Removal* removal = nullptr;
    if (met.redirected) {
        removal = detail::in_global_memory(reinterpret_cast<Removal*>(list.data));
        const Scratch scratch{removal, list.size};
        list.data = detail::in_global_memory(removal->items);
        list.size = mark(scratch, list.data, flag);
        const u64 chunks = list.size != 0 && list.size != scratch.size ? scratch.chunks() : 0;
        for (u64 chunk; (chunk = draw(&removal->chunks_drawn)) < chunks;) {
            move_chunk(scratch, units_at(list.data), chunk);
        }
    }
    if (!is_last_to_leave(header)) return;
    *header = list;
    const auto release = detail::opaque(&detail::release_block);
    if (removal != nullptr) release(removal->allocated);
}

}  // namespace cunest::lists

extern "C" __global__ void __launch_bounds__(CUNEST_BLOCK, cunest::lists::kResidentBlocks)
    remove_if(cunest::lists::List* list, cunest::lists::u64 offset, cunest::lists::u64 indirect) {
    cunest::lists::remove_flagged(list, {offset, indirect});
}
