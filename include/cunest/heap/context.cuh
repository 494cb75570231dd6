// Where things are, as a kernel sees them: the arena, its table, the nests and the size classes.
#pragma once

#include "bits.cuh"
#include "lookup.hpp"

// The compilers define this macro for a source that needs all 64 KiB of constant memory.
#if defined(CUNEST_NO_CONSTANTS)
#define CUNEST_CONSTANT __device__
#elif defined(CUNEST_PROGRAM) && defined(__CUDACC_RDC__)
// CUDA 13.0's linker may leave a second file's variable outside the constant bank.
#define CUNEST_CONSTANT __device__
#else
#define CUNEST_CONSTANT __constant__
#endif

#if defined(CUNEST_PROGRAM) && defined(CUNEST_CPU)
extern cunest::heap::ModuleContext cunest_context;  // in cpu/program_heap.cpp
#elif defined(CUNEST_PROGRAM)
// Each file has its own, and the core fills in all alike. So it does not matter which one a
// function reads that several files define.
static CUNEST_CONSTANT cunest::heap::ModuleContext cunest_context;
#else
#ifdef CUNEST_FIRST_UNIT
#define CUNEST_EXTERN
#else
#define CUNEST_EXTERN extern
#endif
extern "C" {
CUNEST_EXTERN CUNEST_CONSTANT cunest::heap::ModuleContext cunest_context;
// Not __constant__, which the host must not write while any of the module's kernels runs.
CUNEST_EXTERN __device__ cunest::heap::u32 cunest_owners[cunest::heap::kOwnerSlots];
}
#undef CUNEST_EXTERN
#endif
#undef CUNEST_CONSTANT

namespace cunest::heap {

template <class T>
CUNEST_HOT T* at_offset(u64 offset) {
    return reinterpret_cast<T*>(add_afresh(cunest_context.arena, offset));
}

CUNEST_HOT u64 offset_of(const void* p) { return u64(p) - u64(cunest_context.arena); }
CUNEST_HOT u32 slab_of(const void* p) { return u32(offset_of(p) >> kSlabShift); }
CUNEST_HOT u32 slabs_for(u64 bytes) { return u32((bytes + kSlabBytes - 1) >> kSlabShift); }
CUNEST_HOT bool in_arena(const void* p) { return offset_of(p) < slab_offset(kFirstControlSlab); }
CUNEST_HOT Slab* entry_of(u32 slab) { return at_offset<Slab>(entry_offset(slab)); }
CUNEST_HOT Nest* nest_at(u32 slab) { return at_offset<Nest>(slab_offset(slab)); }
CUNEST_HOT Nest* holder_of(u32 slab) { return nest_at(nest_slab_of(load(&entry_of(slab)->owner))); }

CUNEST_HOT Nest* launch_owner() {
    const u32 bytes = dynamic_shared_bytes();
#ifdef CUNEST_PROGRAM
    const Unchecked unchecked;
    const u32 slot = *at_offset<u32>(slab_offset(cunest_context.slots) + bytes % kOwnerSlots * 4);
#else
    const u32 slot = cunest_owners[bytes % kOwnerSlots];
#endif
    return nest_at(owner_in(slot, bytes, cunest_context.default_owner));
}

// The nest that holds `p`, or null if `p` is outside the arena.
CUNEST_HOT Nest* nest_of(const void* p) {
    const Unchecked unchecked;
    return in_arena(p) ? holder_of(slab_of(p)) : nullptr;
}

// The nest in which an object at `where` grows.
CUNEST_HOT Nest* nest_for(const void* where) {
    const Unchecked unchecked;
    return in_arena(where) ? holder_of(slab_of(where)) : launch_owner();
}

CUNEST_HOT Mailbox* mailbox_of(const Nest* nest) {
    return &cunest_context.mailroom->boxes[slab_of(nest) - kFirstControlSlab];
}

struct CUNEST_MAY_ALIAS __align__(16) Granule { u64 low, high; };

// Not __constant__: a warp that reads several classes from constant memory does so one by one.
static __device__ const Geometries kGeometries = all_geometries();

CUNEST_HOT Geometry geometry(u32 size_class) { return kGeometries.of[size_class]; }

// The smallest class that holds `bytes`, which is at most kLargestClassed.
CUNEST_HOT u32 class_of(u32 bytes) {
    const u32 last = bytes ? bytes - 1 : 0;
    if (last < 128) return last / kGranule;
    if (last < 8192) {
        const u32 top = 31 - __clz(last);
        return top * 4 - 20 + (last >> (top - 2) & 3);
    }
    return 32 + (bytes > class_bytes(32)) + (bytes > class_bytes(33)) + (bytes > class_bytes(34));
}

CUNEST_HOT u64* freed_bits(u32 slab, Geometry g) {
    return at_offset<u64>(records_offset(slab, g.capacity) + g.bits_at);
}

CUNEST_HOT u16* asked_sizes(u32 slab, Geometry g) {
    return at_offset<u16>(records_offset(slab, g.capacity) + g.sizes_at);
}

// The `Memory` of lookup.hpp. It reads past the first-level cache, which may hold an older use.
struct LiveMemory {
    template <class T>
    CUNEST_HOT T load(u64 offset) const {
        return *at_offset<volatile T>(offset);
    }
    CUNEST_HOT Geometry geometry(u32 size_class) const { return heap::geometry(size_class); }
};

}  // namespace cunest::heap
