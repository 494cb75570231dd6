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

CUNEST_HOT void* allocate_in(Nest* nest, bool compact, u64 bytes, u64 align) {
    const Unchecked unchecked;
    if (bytes > kArenaBytes || align > kSlabBytes) return record_failure(nest, bytes);
    u64 room = bytes + kRedZone;
    if (align > kGranule) room = room ? (room + align - 1) & -align : align;
    void* p;
    if (room <= kLargestClassed) {
        // A multiple of the alignment falls in a class that is one too, but for two of the largest.
        u32 size_class = class_of(u32(room));
        if (align > kGranule && class_bytes(size_class) % align) ++size_class;
        p = allocate_classed(nest, compact, u32(bytes), size_class, &place_slowly);
    } else {
        p = allocate_large(nest, bytes, slabs_for(room), compact);
    }
    if (p) on_allocate(p, bytes);
    return p;
}

CUNEST_API void* allocate(Nest* nest, u64 bytes, u64 align) {
    return allocate_in(nest, false, bytes, align);
}

CUNEST_API void* allocate_compactly(Nest* nest, u64 bytes, u64 align) {
    return allocate_in(nest, true, bytes, align);
}

#ifndef CUNEST_CPU
CUNEST_API void* allocate_small(Nest* nest, u32 bytes) {
    auto* slowly = &place_slowly;
    asm volatile("" : "+l"(slowly));  // or its registers would add to those of the kernel
    return allocate_classed(nest, true, bytes, class_of(bytes), slowly);
}
#endif

CUNEST_API bool make_room(Nest* nest, u64 bytes, bool may_grow) {
    const Unchecked unchecked;
    if (bytes > kArenaBytes || is_tight(nest)) return false;
    const u32 length = slabs_for(bytes) + 2;  // blocks are rounded up to slabs
    for (;; may_grow = false) {
        const u32 turn = load(&nest->lock);
        fence();  // slabs that were granted before this turn must show in the search
        if (find_run(nest, length, 0) != kNone) return true;
        if (!may_grow || was_refused(nest, length)) return false;
        grow(nest, turn, length, 0);
    }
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

// The kind of slab that holds a block which is to be freed or resized.
CUNEST_HOT u32 kind_at(void* p) {
#ifdef CUNEST_CHECKED
    live_block(p);
#endif
    if (!in_arena(p)) fault(kInvalidFree, u64(p));
    return kind_of(load(&entry_of(slab_of(p))->state));
}

CUNEST_API void release(void* p) {
    if (!p) return;
    const Unchecked unchecked;
    on_free(p);
    const u32 kind = kind_at(p);
    if (is_classed(kind)) {
        release_classed(p, kind - kFirstClass);
    } else {
        release_spanned(p);
    }
}

// What `resize` gives where the block has stayed. Otherwise it gives the block's size.
constexpr u64 kResized = ~0ull;

CUNEST_COLD u64 resize_spanned(void* p, u64 bytes, bool may_stay) {
    const Block block = live_block(p);
    const u32 head = head_of(slab_of(p));
    if (!may_stay || bytes > kArenaBytes) return block.size;
    const bool large = kind_of(load(&entry_of(head)->state)) == kLarge;
    const bool stayed = large ? resize_large(head, bytes) : resize_packed(head, block, bytes);
    return stayed ? kResized : block.size;
}

CUNEST_HOT u64 resize(void* p, u64 bytes, bool may_stay) {
    const u32 kind = kind_at(p);
    if (!is_classed(kind)) return resize_spanned(p, bytes, may_stay);
    const Geometry g = geometry(kind - kFirstClass);
    const u32 slab = slab_of(p), index = index_of(p, g);
    volatile u16* asked = asked_sizes(slab, g) + index;
    const u32 size = least(*asked, g.bytes);
    if (load(freed_bits(slab, g) + index / 64) >> index % 64 & 1) fault(kDoubleFree, u64(p));
    if (!may_stay || bytes > g.bytes) return size;
    *asked = u16(bytes);
    return kResized;
}

CUNEST_API bool resize_in_place(void* p, u64 bytes) {
    const Unchecked unchecked;
    return resize(p, bytes, !kRedZone) == kResized;
}

// Every block starts on a granule and has room for a whole number of them. One thread copies alone,
// so it keeps several loads in flight.
CUNEST_HOT void copy_granules(Granule* to, const Granule* from, u64 bytes) {
    const Granule* end = from + (bytes + kGranule - 1) / kGranule;
    CUNEST_ROLLED
    for (; end - from >= 4; from += 4, to += 4) {
        if (end - from > 32) prefetch(from + 32);
        const Granule a = from[0], b = from[1], c = from[2], d = from[3];
        to[0] = a, to[1] = b, to[2] = c, to[3] = d;
    }
    CUNEST_ROLLED
    while (from != end) *to++ = *from++;
}

CUNEST_API void* reallocate(Nest* nest, void* p, u64 bytes, u64 align) {
    const Unchecked unchecked;
    const u64 size = p ? resize(p, bytes, u64(p) % align == 0 && !kRedZone) : 0;
    if (size == kResized) return p;
    void* moved = allocate(nest, bytes, align);
    if (moved) {
        copy_granules(static_cast<Granule*>(moved), static_cast<Granule*>(p),
                      size < bytes ? size : bytes);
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
