// The part of entry_points.cuh for a GPU, where a definition in the source takes the place of
// CUDA's own.
#pragma once

// These definitions are inline so that several units may have them, and they repeat declarations
// whose details vary between the compilers and their versions.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 541, 2620, 20039, 20040

#ifdef __CUDACC_RTC__
#define CUNEST_LIBC_NOEXCEPT
#else
#define CUNEST_LIBC_NOEXCEPT noexcept
#endif

extern "C" {
__device__ inline void* malloc(CUNEST_SIZE n) CUNEST_LIBC_NOEXCEPT { return CUNEST_ALLOCATE(n); }
__device__ inline void* calloc(CUNEST_SIZE count, CUNEST_SIZE n) CUNEST_LIBC_NOEXCEPT {
    return cunest::heap::allocate_zeroed(cunest::heap::launch_owner(), count, n);
}
__device__ inline void* realloc(void* p, CUNEST_SIZE n) CUNEST_LIBC_NOEXCEPT {
    return cunest::heap::reallocate_at_home(p, n);
}
__device__ inline void free(void* p) CUNEST_LIBC_NOEXCEPT { cunest::heap::release_any(p); }

// What __nv_aligned_device_malloc calls.
__device__ inline void* __nv_aligned_device_malloc_impl(CUNEST_SIZE n, CUNEST_SIZE align) {
    return CUNEST_ALLOCATE(n, align);
}
}
#undef CUNEST_LIBC_NOEXCEPT

namespace cunest::heap {

// Host code may name these too, though it never runs.
template <class T>
__host__ __device__ inline cudaError_t cuda_malloc(T** p, Size n) {
    *p = static_cast<T*>(malloc(n));
    return *p ? cudaSuccess : cudaErrorMemoryAllocation;
}

__host__ __device__ inline cudaError_t cuda_malloc(void** p, Size n) {
    return cuda_malloc<void>(p, n);
}

__host__ __device__ inline cudaError_t cuda_free(void* p) {
    free(p);
    return cudaSuccess;
}

}  // namespace cunest::heap

// Both are defined before any source is read (by NVRTC, in relocatable code), so calls are renamed.
#define cudaMalloc(...) cunest::heap::cuda_malloc(__VA_ARGS__)
#define cudaFree(...) cunest::heap::cuda_free(__VA_ARGS__)

#define CUNEST_DELETE(DELETE, ...) \
    __device__ inline void operator DELETE(__VA_ARGS__) noexcept { cunest::heap::release_any(p); }
#define CUNEST_FORMS(NEW, DELETE)                                                 \
    __device__ inline void* operator NEW(CUNEST_SIZE n) { return CUNEST_NEW(n); } \
    __device__ inline void* operator NEW(CUNEST_SIZE n, std::align_val_t align) { \
        return CUNEST_NEW(n, CUNEST_SIZE(align));                                 \
    }                                                                             \
    CUNEST_DELETE(DELETE, void* p)                                                \
    CUNEST_DELETE(DELETE, void* p, CUNEST_SIZE)                                   \
    CUNEST_DELETE(DELETE, void* p, std::align_val_t)                              \
    CUNEST_DELETE(DELETE, void* p, CUNEST_SIZE, std::align_val_t)
CUNEST_FORMS(new, delete)
CUNEST_FORMS(new[], delete[])
#undef CUNEST_FORMS
#undef CUNEST_DELETE

#pragma nv_diagnostic pop
