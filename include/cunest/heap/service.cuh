// Kernels with which the host works on the heap. All but `free_if_live` are for an idle nest.
// The includer defines CUNEST_SERVICE as what starts a kernel's definition.
#pragma once

#include "classed.cuh"
#include "heap.cuh"

namespace cunest::heap {

CUNEST_HOT u32 thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Calls visit(offset, size) for each live block that starts in `slab`, or in the span that it
// heads.
template <class Visit>
CUNEST_HOT void for_each_block(u64 owner, u32 slab, Visit visit) {
    const Slab* entry = entry_of(slab);
    if (entry->owner != owner) return;
    const u32 kind = kind_of(entry->state);
    if (kind == kLarge) {
        visit(slab_offset(slab), entry->bytes);
    } else if (kind == kPacked) {
        const u8* marks = at_offset<u8>(slab_offset(slab));
        u32 end = u32(entry->bytes / kGranule);
        for (u32 at = end; at-- > marks_bytes(entry->length) / kGranule;) {
            if (!(marks[at] & kMarkStart)) continue;
            if (!(marks[at] & kMarkFreed)) {
                visit(slab_offset(slab) + at * kGranule,
                      (end - at) * kGranule - (marks[at] & kMarkSlack));
            }
            end = at;
        }
    } else if (is_classed(kind)) {
        LiveMemory memory;
        const Geometry g = geometry(kind - kFirstClass);
        const u32 used = handed_out(memory, owner, slab, kind - kFirstClass, g.capacity);
        const u64* freed = freed_bits(slab, g);
        const u16* sizes = asked_sizes(slab, g);
        for (u32 i = 0; i < used; ++i) {
            if (!(freed[i / 64] >> i % 64 & 1)) visit(slab_offset(slab) + i * g.bytes, sizes[i]);
        }
    }
}

// For each of `count` slabs from `first` on: its live blocks and their bytes.
CUNEST_SERVICE void count_blocks(u64 owner, u64* totals, u32 first, u32 count) {
    const u32 i = thread_number();
    if (i >= count) return;
    u64 blocks = 0, bytes = 0;
    for_each_block(owner, first + i, [&](u64, u64 size) {
        ++blocks;
        bytes += size;
    });
    totals[2 * i] = blocks;
    totals[2 * i + 1] = bytes;
}

// The address and size of each live block. Those of slab i go to `blocks` from pair starts[i] on.
CUNEST_SERVICE void list_blocks(u64 owner, const u64* starts, u64* blocks, u32 first, u32 count) {
    const u32 i = thread_number();
    if (i >= count) return;
    Granule* next = reinterpret_cast<Granule*>(blocks) + starts[i];
    for_each_block(owner, first + i,
                   [&](u64 offset, u64 size) { *next++ = {u64(at_offset<char>(offset)), size}; });
}

CUNEST_SERVICE void free_blocks(void* const* blocks, u32 count) {
    if (thread_number() < count) release(blocks[thread_number()]);
}

// For a pointer that nobody has checked. `status` gets what it was before: see `Block`.
CUNEST_SERVICE void free_if_live(u64 owner, void* p, u64* status) {
    if (thread_number()) return;
    LiveMemory memory;
    const Block block = find_block(memory, owner, offset_of(p));
    *status = block.start == offset_of(p) ? block.status : Block::kNone;
    if (*status == Block::kLive) release(p);
}

// Those of packed structs are not aligned.
CUNEST_SERVICE void shift_pointers(char* const* pointers, u64 shift, u32 count) {
    if (thread_number() >= count) return;
    u64 address;
    memcpy(&address, pointers[thread_number()], sizeof address);
    address += shift;
    memcpy(pointers[thread_number()], &address, sizeof address);
}

// One thread for each zone's worth of slabs.
CUNEST_SERVICE void stock_slabs(u32 nest, u32 first, u32 count) {
    const u32 done = thread_number() << kZoneShift;
    if (done < count)
        retire_slabs(nest_at(nest), first + done, least(count - done, 1u << kZoneShift));
}

// Empties the cursors, one to a thread. A kernel that faulted may have left one half refilled, or
// the nest locked, so this mends those too.
CUNEST_SERVICE void drain_cursors(u32 slab) {
    const u32 i = thread_number();
    if (i >= kShards * kClasses) return;
    Nest* nest = nest_at(slab);
    const CursorId id = CursorId::of(nest, i / kClasses, i % kClasses);
    drain(id);
    store(id.word(), 0ull);
    if (i == 0) nest->no_optional_growth = nest->lock = nest->moving = 0;
}

}  // namespace cunest::heap
