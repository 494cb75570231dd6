// The functions that -fsanitize=kernel-address calls before each access. The linker sends the calls
// here (`HOOKS` in compile/cpu/translate.py), since a real AddressSanitizer in the process would
// take those made by their own names.
#pragma once

#include "shadow.hpp"

// `fixed<bytes, write>(p)` and `any(p, bytes, use)` do the checking.
#define CUNEST_FIXED_HOOKS(fixed, n)                                                      \
    CUNEST_EXPORT void __wrap___asan_load##n##_noabort(Address p) { fixed<n, false>(p); } \
    CUNEST_EXPORT void __wrap___asan_store##n##_noabort(Address p) { fixed<n, true>(p); }

// clang-format off
#define CUNEST_HOOKS(fixed, any)                                                           \
    CUNEST_FIXED_HOOKS(fixed, 1) CUNEST_FIXED_HOOKS(fixed, 2) CUNEST_FIXED_HOOKS(fixed, 4) \
    CUNEST_FIXED_HOOKS(fixed, 8) CUNEST_FIXED_HOOKS(fixed, 16)                             \
    CUNEST_EXPORT void __wrap___asan_loadN_noabort(Address p, size_t n) {                  \
        any(p, n, Use::kRead);                                                             \
    }                                                                                      \
    CUNEST_EXPORT void __wrap___asan_storeN_noabort(Address p, size_t n) {                 \
        any(p, n, Use::kWrite);                                                            \
    }                                                                                      \
    CUNEST_EXPORT void cunest_cpu_check_read(const void* p, Word n) {                      \
        any(Address(p), n, Use::kRead);                                                    \
    }                                                                                      \
    CUNEST_EXPORT void __wrap___asan_handle_no_return() {}                                 \
    CUNEST_EXPORT void __wrap___asan_before_dynamic_init(const char*) {}                   \
    CUNEST_EXPORT void __wrap___asan_after_dynamic_init() {}
// clang-format on
