// Linked into every module on the CPU. It holds the heap, and the functions to which the linker
// sends kernel code's calls of the C and C++ libraries (`WRAPPED` in compile/cpu/compiler.py).
#define CUNEST_FIRST_UNIT
#include <stdarg.h>

#include <cunest/cunest.cuh>

extern "C" {

#ifdef CUNEST_CHECKED
__attribute__((visibility("default"))) char cunest_checked;
#endif

void* __wrap_malloc(size_t bytes) { return cunest_malloc(bytes); }
void* __wrap_calloc(size_t count, size_t bytes) { return cunest_calloc(count, bytes); }
void* __wrap_realloc(void* p, size_t bytes) { return cunest_realloc(p, bytes); }
void* __wrap_aligned_alloc(size_t align, size_t bytes) { return cunest_aligned(bytes, align); }
void __wrap_free(void* p) { cunest_free(p); }

void* __nv_aligned_device_malloc(size_t bytes, size_t align) {
    return cunest_aligned(bytes, align);
}

cudaError_t cudaMalloc(void** p, size_t bytes) {
    *p = cunest_malloc(bytes);
    return *p || !bytes ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* p) {
    cunest_free(p);
    return cudaSuccess;
}

int __wrap_printf(const char* format, ...) {
    va_list args;
    va_start(args, format);
    const int result = cunest_cpu_print(format, args);
    va_end(args);
    return result;
}

clock_t __wrap_clock() { return clock64(); }
void __wrap_abort() { cunest_cpu_trap(); }
void __wrap___cxa_pure_virtual() { cunest_cpu_fail("trap", "called a pure virtual function"); }

void __wrap___assert_fail(const char* condition, const char*, unsigned, const char*) {
    char text[256];
    snprintf(text, sizeof(text), "failed the assertion `%s`", condition);
    cunest_cpu_fail("assert", text);
}
}

// The mangled names of operator new and delete, and of their array forms.
// clang-format off
#define CUNEST_CPU_ALLOCATION(make, drop)                                                        \
    void* __wrap_##make##m(size_t n) { return cunest_new(n, 16); }                               \
    void* __wrap_##make##mSt11align_val_t(size_t n, size_t a) { return cunest_new(n, a); }       \
    void* __wrap_##make##mRKSt9nothrow_t(size_t n) { return cunest_malloc(n); }                  \
    void* __wrap_##make##mSt11align_val_tRKSt9nothrow_t(size_t n, size_t a) {                    \
        return cunest_aligned(n, a);                                                             \
    }                                                                                            \
    void __wrap_##drop##Pv(void* p) { cunest_free(p); }                                          \
    void __wrap_##drop##Pvm(void* p) { cunest_free(p); }                                         \
    void __wrap_##drop##PvSt11align_val_t(void* p) { cunest_free(p); }                           \
    void __wrap_##drop##PvmSt11align_val_t(void* p) { cunest_free(p); }
extern "C" {
CUNEST_CPU_ALLOCATION(_Znw, _Zdl)
CUNEST_CPU_ALLOCATION(_Zna, _Zda)
}
// clang-format on
