// The functions that checked code calls before each access. One source file of each library
// includes this, so that its `passes` is inlined into them.
//
// They are those of -fsanitize=kernel-address. The linker sends the calls here (`HOOKS` in
// compile/cpu/translate.py), since a real AddressSanitizer in the process would take those made by
// their own names.
#pragma once

#include "races.hpp"
#include "rules.hpp"
#include "traces.hpp"

namespace cunest::cpu {

// For the includer to define: true if an aligned access is plainly fine, and needs no rule.
template <std::size_t kBytes, bool kWrite>
static inline bool passes(Address p);

// These two are for a hook, or for what is inlined into one.
__attribute__((always_inline)) static inline Word caller_key() {
    // The caller's frame, unless it was compiled without one.
    const Address* frame = *static_cast<const Address* const*>(__builtin_frame_address(0));
    const bool is_frame = Address(frame) - Address(__builtin_dwarf_cfa()) < 4096;
    return Word(__builtin_return_address(0)) << 20 ^ (is_frame ? frame[1] : 0);
}
__attribute__((always_inline)) static inline bool may_be_dead(Address p) {
    return Address(__builtin_dwarf_cfa()) - 1 - p < Stack::kBytes;
}

// Out of line, so that the fast path needs no stack frame.
template <std::size_t kBytes, bool kWrite>
__attribute__((noinline)) static void check_slowly(Address p, bool may_be_dead, Word key) {
    const Access access{p, kBytes, kWrite ? Use::kWrite : Use::kRead, nullptr, key};
    if (may_be_dead && shared_memory && current_stack().holds(p)) {
        return report(Violation::kDeadLocal, access, {{p, 0}, Space::kLocal});
    }
    check_access(access, std::min<std::size_t>(kBytes, 8));
}

template <std::size_t kBytes, bool kWrite>
__attribute__((noinline)) static void record(Races& own, Address p, Word key) {
    own.access<kBytes, kWrite>(p, key);
}

template <std::size_t kBytes, bool kWrite>
__attribute__((always_inline)) static inline void check_fixed(Address p) {
    const bool is_aligned = p % std::min<std::size_t>(kBytes, 8) == 0;
    if (!is_aligned || may_be_dead(p) || !passes<kBytes, kWrite>(p)) {
        return check_slowly<kBytes, kWrite>(p, may_be_dead(p), caller_key());
    }
    if (Races* own = races) record<kBytes, kWrite>(*own, p, caller_key());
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
    check_access({p, bytes, Use::kRead, nullptr, caller_key()});
}

CUNEST_EXPORT void __wrap___asan_storeN_noabort(Address p, std::size_t bytes) {
    check_access({p, bytes, Use::kWrite, nullptr, caller_key()});
}

CUNEST_EXPORT void cunest_cpu_check_atomic(const volatile void* p, unsigned bytes, bool reads,
                                           bool writes) {
    for (const Use use : {Use::kRead, Use::kWrite}) {
        if (!(use == Use::kRead ? reads : writes)) continue;
        check_access({Address(p), bytes, use, nullptr, caller_key(), true}, std::min(bytes, 8u));
    }
}

CUNEST_EXPORT void cunest_cpu_fence(Scope scope) {
    if (races) races->fence(scope);
}

CUNEST_EXPORT void cunest_cpu_system_atomic() {
    if (races) races->note_system_atomic();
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
    unsigned char log_alignment, use;  // a load is 0, and a store 1
};

// -fsanitize=object-size calls this before an access that leaves its variable, and
// -fsanitize=alignment before one that is not aligned for its type.
CUNEST_EXPORT void __ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, Address p) {
    if (!shared_memory) return;
    const Use use = mismatch->use == 1 ? Use::kWrite : Use::kRead;
    const bool is_local = current_stack().holds(p);
    if (p % (Address(1) << mismatch->log_alignment) == 0) {
        if (is_local) report(Violation::kOutOfBounds, {p, 0, use}, {{p, 0}, Space::kLocal});
    } else if (!is_local && mismatch->log_alignment >= 4 && mismatch->use <= 1) {
        // The hooks know no alignment past 8, and a GPU loads no more than 16 bytes at once.
        if (p % 16) check_access({p, 16, use}, 16);
    }
}

}  // namespace cunest::cpu
