// The functions of heap.cuh: each picks the kind of block, and passes the work on.
#pragma once

#include "classed.cuh"
#include "heap.cuh"
#include "spans.cuh"

namespace cunest::heap {

// Where every access is checked, a gap after each block keeps an overrun out of its neighbour.
#if defined(CUNEST_CHECKED) && defined(CUNEST_CPU)
constexpr u32 kRedZone = kGranule;
#else
constexpr u32 kRedZone = 0;
#endif

CUNEST_API void* allocate(Nest* nest, u64 bytes, u64 align) {
    const Unchecked unchecked;
    if (bytes > kArenaBytes || align > kSlabBytes) return record_failure(nest, bytes);
    u64 room = bytes + kRedZone;
    if (align > kGranule) room = room ? (room + align - 1) & -align : align;
    void* p;
    if (room <= kLargestClassed) {
        // A multiple of the alignment falls in a class that is one too, but for two of the largest.
        u32 size_class = class_of(u32(room));
        if (align > kGranule && class_bytes(size_class) % align) ++size_class;
        p = allocate_classed(nest, u32(bytes), size_class);
    } else {
        p = allocate_large(nest, bytes, slabs_for(room));
    }
    if (p) on_allocate(p, bytes);
    return p;
}

// The live block that starts at `p`. Any other pointer is a fault.
CUNEST_COLD Block live_block(void* p) {
    if (!in_arena(p)) fault(kInvalidFree, u64(p));
    const u64 owner = load(&entry_of(slab_of(p))->owner);
    if (nest_slab_of(owner) < kFirstControlSlab) fault(kInvalidFree, u64(p));
    LiveMemory memory;
    const Block block = find_block(memory, load(&holder_of(slab_of(p))->owner), offset_of(p));
    if (block.status == Block::kNone || block.start != offset_of(p)) fault(kInvalidFree, u64(p));
    if (block.status == Block::kFreed) fault(kDoubleFree, u64(p));
    return block;
}

CUNEST_API void release(void* p) {
    if (!p) return;
    const Unchecked unchecked;
    on_free(p);
#ifdef CUNEST_CHECKED
    live_block(p);
#endif
    if (!in_arena(p)) fault(kInvalidFree, u64(p));
    const u32 kind = kind_of(load(&entry_of(slab_of(p))->state));
    if (is_classed(kind)) {
        release_classed(p, kind - kFirstClass);
    } else {
        release_spanned(p);
    }
}

CUNEST_HOT bool resize_in_place(Block block, u64 bytes) {
    if (bytes > kArenaBytes || kRedZone) return false;
    const u32 head = head_of(u32(block.start >> kSlabShift));
    const u32 kind = kind_of(load(&entry_of(head)->state));
    if (kind == kLarge) return resize_large(head, bytes);
    if (kind == kPacked) return resize_packed(head, block, bytes);
    if (bytes > block.room) return false;
    const Geometry g = geometry(kind - kFirstClass);
    asked_sizes(head, g)[__umulhi(u32(block.start) % kSlabBytes, g.bytes_inverse)] = u16(bytes);
    return true;
}

// Every block starts on a granule and has room for a whole number of them.
CUNEST_HOT void copy_granules(void* to, const void* from, u64 bytes) {
    for (u64 i = 0; i < (bytes + kGranule - 1) / kGranule; ++i) {
        static_cast<Granule*>(to)[i] = static_cast<const Granule*>(from)[i];
    }
}

CUNEST_API void* reallocate(Nest* nest, void* p, u64 bytes, u64 align) {
    const Unchecked unchecked;
    u64 kept = 0;
    if (p) {
        const Block block = live_block(p);
        if (u64(p) % align == 0 && resize_in_place(block, bytes)) return p;
        kept = block.size < bytes ? block.size : bytes;
    }
    void* moved = allocate(nest, bytes, align);
    if (moved) {
        copy_granules(moved, p, kept);
        release(p);
    }
    return moved;
}

CUNEST_API void* allocate_zeroed(Nest* nest, u64 count, u64 size) {
    const u64 bytes = __umul64hi(count, size) ? ~0ull : count * size;
    const Unchecked unchecked;
    Granule* p = static_cast<Granule*>(allocate(nest, bytes));
    for (u64 i = 0; p && i < (bytes + kGranule - 1) / kGranule; ++i) p[i] = {};
    return p;
}

}  // namespace cunest::heap
