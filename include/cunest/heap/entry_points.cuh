// Every way in which a kernel can ask for memory, led to cunest's heap. One that was missing here
// would fall through to CUDA's own heap without a word.
#pragma once
#define CUNEST_ENTRY_POINTS

#include "heap.cuh"

namespace cunest {

// `new (cunest::nothrow) T` gives null where plain `new` ends the kernel.
enum nothrow_t { nothrow };

namespace heap {

using Size = decltype(sizeof 0);

// A block stays in its nest, so that the pointers which lead to it remain valid there.
CUNEST_HOT void* reallocate_at_home(void* p, Size bytes) {
    return reallocate(nest_for(p), p, bytes);
}

// A program's file that was built without cunest has CUDA's heap. Its blocks are left alone, since
// CUDA's `free` cannot be called where it has been replaced.
CUNEST_HOT void release_any(void* p) {
#if defined(CUNEST_PROGRAM) && !defined(CUNEST_CHECKED)
    if (p && !in_arena(p)) return store_host(&cunest_context.mailroom->foreign_free, u64(p));
#endif
    release(p);
}

}  // namespace heap
}  // namespace cunest

#define CUNEST_SIZE cunest::heap::Size
#define CUNEST_ALLOCATE(...) cunest::heap::allocate(cunest::heap::launch_owner(), __VA_ARGS__)
#define CUNEST_NEW(...) cunest::heap::allocate_or_fault(cunest::heap::launch_owner(), __VA_ARGS__)

#ifdef CUNEST_CPU

// The C library has the usual names here, so the compiler back end sends a kernel's calls to these.
#ifdef CUNEST_FIRST_UNIT
extern "C" {
void* cunest_malloc(CUNEST_SIZE n) { return CUNEST_ALLOCATE(n); }
void* cunest_aligned(CUNEST_SIZE n, CUNEST_SIZE align) { return CUNEST_ALLOCATE(n, align); }
void* cunest_new(CUNEST_SIZE n, CUNEST_SIZE align) { return CUNEST_NEW(n, align); }
void* cunest_calloc(CUNEST_SIZE count, CUNEST_SIZE n) {
    return cunest::heap::allocate_zeroed(cunest::heap::launch_owner(), count, n);
}
void* cunest_realloc(void* p, CUNEST_SIZE n) { return cunest::heap::reallocate_at_home(p, n); }
void cunest_free(void* p) { cunest::heap::release_any(p); }
}
#endif

#elif defined(__CUDA_ARCH__)

// The host's half of a file keeps the C library's.
#include "cuda_entry_points.cuh"

#endif

#define CUNEST_NOTHROW_FORMS(NEW, DELETE)                                             \
    __device__ inline void* operator NEW(CUNEST_SIZE n, cunest::nothrow_t) noexcept { \
        return CUNEST_ALLOCATE(n);                                                    \
    }                                                                                 \
    __device__ inline void* operator NEW(CUNEST_SIZE n, std::align_val_t align,       \
                                         cunest::nothrow_t) noexcept {                \
        return CUNEST_ALLOCATE(n, CUNEST_SIZE(align));                                \
    }                                                                                 \
    __device__ inline void operator DELETE(void* p, cunest::nothrow_t) noexcept {     \
        cunest::heap::release(p);                                                     \
    }                                                                                 \
    __device__ inline void operator DELETE(void* p, std::align_val_t,                 \
                                           cunest::nothrow_t) noexcept {              \
        cunest::heap::release(p);                                                     \
    }
CUNEST_NOTHROW_FORMS(new, delete)
CUNEST_NOTHROW_FORMS(new[], delete[])

#undef CUNEST_NOTHROW_FORMS
#undef CUNEST_NEW
#undef CUNEST_ALLOCATE
#undef CUNEST_SIZE
