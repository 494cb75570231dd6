// The functions that checked code calls before each access. One source file of each library
// includes this, so that its `passes` is inlined into them.
//
// They are those of -fsanitize=kernel-address. The linker sends the calls here (`HOOKS` in
// compile/cpu/translate.py), since a real AddressSanitizer in the process would take those made by
// their own names.
#pragma once

#include "rules.hpp"
#include "traces.hpp"

namespace cunest::cpu {

// For the includer to define: true if an aligned access is plainly fine, and needs no rule.
template <std::size_t kBytes, bool kWrite>
static inline bool passes(Address p);

template <std::size_t kBytes, bool kWrite>
static inline void check_fixed(Address p) {
    constexpr std::size_t kAlignment = std::min<std::size_t>(kBytes, 8);
    if (p % kAlignment == 0 && passes<kBytes, kWrite>(p)) return;
    // Out of line, so that the fast path needs no stack frame.
    [](Address p) __attribute__((noinline)) {
        check_access({p, kBytes, kWrite ? Use::kWrite : Use::kRead}, kAlignment);
    }(p);
}

// clang-format off
#define CUNEST_HOOKS(n)                                                                         \
    CUNEST_EXPORT void __wrap___asan_load##n##_noabort(Address p) { check_fixed<n, false>(p); } \
    CUNEST_EXPORT void __wrap___asan_store##n##_noabort(Address p) { check_fixed<n, true>(p); }
CUNEST_HOOKS(1) CUNEST_HOOKS(2) CUNEST_HOOKS(4) CUNEST_HOOKS(8) CUNEST_HOOKS(16)
CUNEST_EXPORT void __wrap___asan_handle_no_return() {}
// clang-format on
CUNEST_EXPORT void __wrap___asan_before_dynamic_init(const char*) {}
CUNEST_EXPORT void __wrap___asan_after_dynamic_init() {}

CUNEST_EXPORT void __wrap___asan_loadN_noabort(Address p, std::size_t bytes) {
    check_access({p, bytes, Use::kRead});
}

CUNEST_EXPORT void __wrap___asan_storeN_noabort(Address p, std::size_t bytes) {
    check_access({p, bytes, Use::kWrite});
}

CUNEST_EXPORT void cunest_cpu_check_read(const void* p, Word bytes) {
    check_access({Address(p), bytes, Use::kRead});
}

CUNEST_EXPORT void* __wrap_memcpy(void* to, const void* from, std::size_t bytes) {
    return check_copy(to, from, bytes, "memcpy");
}

CUNEST_EXPORT void* __wrap_memmove(void* to, const void* from, std::size_t bytes) {
    return check_copy(to, from, bytes, "memmove");
}

CUNEST_EXPORT void* __wrap_memset(void* to, int value, std::size_t bytes) {
    check_access({Address(to), bytes, Use::kWrite, "memset"});
    return std::memset(to, value, bytes);
}

struct TypeMismatch {
    const char* file;
    unsigned line, column;
    const void* type;
    unsigned char alignment, is_store;
};

// -fsanitize=object-size calls this before an access that leaves its variable.
CUNEST_EXPORT void __ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, Address p) {
    if (!shared_memory || !current_stack().holds(p)) return;
    const Use use = mismatch->is_store == 1 ? Use::kWrite : Use::kRead;
    report(Violation::kOutOfBounds, {p, 0, use}, {{p, 0}, Space::kLocal});
}

}  // namespace cunest::cpu
