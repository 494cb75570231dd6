// The C and C++ library functions that the linker sends here (`WRAPPED` in program/cpu.py). Called
// from a kernel they are CUDA's; called from the host they must not be given device memory.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <new>

#include "access.hpp"
#include "findings.hpp"
#include "hosted.hpp"
#include "memory.hpp"
#include "state.hpp"

namespace cunest::cpu::program {
namespace {

void* on_heap(std::size_t bytes, std::size_t align, const char* allocator) {
    return allocate(Space::kHeap, bytes, std::max<std::size_t>(align, 16), allocator);
}

// With CUDA's heap a failed `new` gives null. With cunest's it ends the kernel.
void* new_on_heap(std::size_t bytes, std::size_t align, const char* allocator) {
    return hosted() ? hosted()->allocate_or_fault(bytes, align) : on_heap(bytes, align, allocator);
}

void* noted(void* p, std::size_t bytes) {
    if (is_checking()) note_host_block(p, bytes);
    return p;
}

// True if a kernel called, or `p` is CUDA's memory. Otherwise the host's library must free `p`.
bool freed_by_cuda(void* p, const char* releaser) {
    if (on_device()) {
        if (p) release(p, {Space::kHeap}, releaser);
    } else if (is_checking() && (cuda_memory.holds(Address(p)) || in_arena(Address(p)))) {
        release(p, {}, releaser);
    } else {
        return false;
    }
    return true;
}

void reads(const void* p, std::size_t bytes, const char* call) {
    check_access({Address(p), bytes, Use::kCopyFrom, call});
}

void writes(void* p, std::size_t bytes, const char* call) {
    check_access({Address(p), bytes, Use::kWrite, call});
}

}  // namespace

CUNEST_EXPORT void* __wrap_malloc(std::size_t bytes) {
    return on_device() ? on_heap(bytes, 16, "malloc") : noted(std::malloc(bytes), bytes);
}

CUNEST_EXPORT void* __wrap_calloc(std::size_t count, std::size_t bytes) {
    if (on_device() && hosted()) return hosted()->allocate_zeroed(count, bytes);
    if (on_device()) give_up("CUDA has no calloc in kernels");
    return noted(std::calloc(count, bytes), count * bytes);
}

CUNEST_EXPORT void* __wrap_realloc(void* p, std::size_t bytes) {
    if (on_device() && hosted()) return hosted()->reallocate(p, bytes);
    if (on_device()) give_up("CUDA has no realloc in kernels");
    return noted(std::realloc(p, bytes), bytes);
}

CUNEST_EXPORT void __wrap_free(void* p) {
    if (!freed_by_cuda(p, "free")) std::free(p);
}

CUNEST_EXPORT void* __nv_aligned_device_malloc(std::size_t bytes, std::size_t align) {
    if (!on_device()) give_up("__nv_aligned_device_malloc is for kernels only");
    return on_heap(bytes, align, "__nv_aligned_device_malloc");
}

// The mangled names of operator new and delete.
// clang-format off
#define CUNEST_OPERATORS(make, drop, NEW, DELETE)                                                 \
    CUNEST_EXPORT void* __wrap_##make##m(std::size_t n) {                                         \
        return on_device() ? new_on_heap(n, 16, #NEW) : noted(operator NEW(n), n);                \
    }                                                                                             \
    CUNEST_EXPORT void* __wrap_##make##mRKSt9nothrow_t(std::size_t n) {                           \
        return on_device() ? on_heap(n, 16, #NEW) : noted(operator NEW(n, std::nothrow), n);      \
    }                                                                                             \
    CUNEST_EXPORT void* __wrap_##make##mSt11align_val_t(std::size_t n, std::align_val_t a) {      \
        return on_device() ? new_on_heap(n, std::size_t(a), #NEW) : noted(operator NEW(n, a), n); \
    }                                                                                             \
    CUNEST_EXPORT void* __wrap_##make##mSt11align_val_tRKSt9nothrow_t(std::size_t n,              \
                                                                      std::align_val_t a) {       \
        if (on_device()) return on_heap(n, std::size_t(a), #NEW);                                 \
        return noted(operator NEW(n, a, std::nothrow), n);                                        \
    }                                                                                             \
    CUNEST_EXPORT void __wrap_##drop##Pv(void* p) {                                               \
        if (!freed_by_cuda(p, #DELETE)) operator DELETE(p);                                       \
    }                                                                                             \
    CUNEST_EXPORT void __wrap_##drop##PvSt11align_val_t(void* p, std::align_val_t a) {            \
        if (!freed_by_cuda(p, #DELETE)) operator DELETE(p, a);                                    \
    }                                                                                             \
    CUNEST_EXPORT void __wrap_##drop##Pvm(void* p) { __wrap_##drop##Pv(p); }                      \
    CUNEST_EXPORT void __wrap_##drop##PvmSt11align_val_t(void* p, std::size_t,                    \
                                                         std::align_val_t a) {                    \
        __wrap_##drop##PvSt11align_val_t(p, a);                                                   \
    }
CUNEST_OPERATORS(_Znw, _Zdl, new, delete)
CUNEST_OPERATORS(_Zna, _Zda, new[], delete[])
// clang-format on

CUNEST_EXPORT int __wrap_memcmp(const void* a, const void* b, std::size_t bytes) {
    reads(a, bytes, "memcmp");
    reads(b, bytes, "memcmp");
    return std::memcmp(a, b, bytes);
}

CUNEST_EXPORT std::size_t __wrap_strlen(const char* text) {
    reads(text, 1, "strlen");
    return std::strlen(text);
}

CUNEST_EXPORT int __wrap_strcmp(const char* a, const char* b) {
    reads(a, 1, "strcmp");
    reads(b, 1, "strcmp");
    return std::strcmp(a, b);
}

CUNEST_EXPORT char* __wrap_strcpy(char* to, const char* from) {
    return static_cast<char*>(check_copy(to, from, std::strlen(from) + 1, "strcpy"));
}

CUNEST_EXPORT char* __wrap_strncpy(char* to, const char* from, std::size_t bytes) {
    reads(from, bytes != 0, "strncpy");
    writes(to, bytes, "strncpy");
    return std::strncpy(to, from, bytes);
}

CUNEST_EXPORT std::size_t __wrap_fread(void* to, std::size_t size, std::size_t n, std::FILE* file) {
    writes(to, size * n != 0, "fread");
    const std::size_t got = std::fread(to, size, n, file);
    if (!device_only(Address(to))) writes(to, got * size, "fread");
    return got;
}

CUNEST_EXPORT std::size_t __wrap_fwrite(const void* from, std::size_t size, std::size_t n,
                                        std::FILE* file) {
    reads(from, size * n, "fwrite");
    return std::fwrite(from, size, n, file);
}

// A kernel counts the cycles of a 1 GHz device.
CUNEST_EXPORT std::clock_t __wrap_clock() {
    const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
    return on_device() ? now.count() : std::clock();
}

CUNEST_EXPORT void __ubsan_handle_missing_return(void*) {
    give_up("this function must return a value, but reached its end");
}

CUNEST_EXPORT bool cunest_check_on_device() { return on_device(); }

}  // namespace cunest::cpu::program
