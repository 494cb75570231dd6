// The interface between compiled kernels and the executor in emulator.
#pragma once

namespace cunest::cpu {

using Word = unsigned long long;

struct Index {
    unsigned x, y, z;
};

// Where one OS thread keeps a module's threadIdx and its kin. They are the module's own variables,
// so that a kernel finds all of its thread-local data with one look-up.
struct Builtins {
    Index* thread;
    Index* block;
    Index* block_size;
    Index* grid_size;
    int* heap_depth;  // how many of the heap's functions the running thread is inside
};

// Added to the `heap_depth` of a thread that must end as soon as it is out of the heap.
constexpr int kEndsAfterHeap = 1 << 20;

// One for each kernel.
struct Entry {
    void (*call)(void (*body)(), const char* params);
    void (*body)();
    Builtins (*builtins)();
    unsigned param_bytes;
    unsigned max_block;
};

// One argument of a launch that a whole program makes.
struct Argument {
    const void* address;
    unsigned size, offset;
    bool is_reference;
};

enum class WarpOp : unsigned {
    kSync,
    kShuffle,
    kBallot,
    kMatch,
    kAdd,
    kMin,
    kMax,
    kAnd,
    kOr,
    kXor,
};

enum class Scope : unsigned { kBlock, kDevice, kSystem };

struct Tally {
    unsigned arrived, agreed;
};

// Overflows the stack now unless it has `kBytes` left. Code that takes a lock or changes the heap
// calls this first, since a thread that overflows is abandoned where it stands.
constexpr int kProbeBytes = 32 << 10;
template <int kBytes = kProbeBytes>
inline __attribute__((always_inline)) void probe_stack() {
#ifdef __x86_64__
    asm volatile("testb $0, %c0(%%rsp)" : : "i"(-kBytes) : "cc", "memory");
#else
    (void)static_cast<volatile char*>(__builtin_frame_address(0))[-kBytes];
#endif
}

}  // namespace cunest::cpu

#pragma GCC visibility push(default)
extern "C" {

// `line` tells one barrier of the source from another.
cunest::cpu::Tally cunest_cpu_barrier(bool vote, unsigned line);
void cunest_cpu_grid_barrier(unsigned line);
bool cunest_cpu_is_cooperative();
// Waits for the live lanes of `mask`. `source` is the lane that a shuffle reads.
cunest::cpu::Word cunest_cpu_warp(cunest::cpu::WarpOp op, unsigned mask, cunest::cpu::Word value,
                                  unsigned source);
unsigned cunest_cpu_active_mask(const char* file, unsigned line);
unsigned cunest_cpu_lane();
unsigned cunest_cpu_worker();
void* cunest_cpu_dynamic_shared();
// The running launch's `LaunchConfig::padded_shared`, by which the heap finds the launch's owner.
unsigned cunest_cpu_padded_shared();

void cunest_cpu_yield();
// Waits until each lane of the warp has stopped somewhere.
void cunest_cpu_converge();
// One round of what may be a spin loop. It yields now and then.
void cunest_cpu_spin();
// The same, before a read of volatile memory that another thread is to change.
void cunest_cpu_poll();

[[noreturn]] void cunest_cpu_abandon_thread();
[[noreturn]] void cunest_cpu_exit_thread();
[[noreturn]] void cunest_cpu_trap();
[[noreturn]] void cunest_cpu_fail(const char* kind, const char* text);
int cunest_cpu_print(const char* format, __builtin_va_list args);

// For checked builds.
void cunest_cpu_allocated(const void* block, cunest::cpu::Word bytes);
void cunest_cpu_freed(const void* block);
void cunest_cpu_check_atomic(const volatile void* p, unsigned bytes, bool reads, bool writes);
void cunest_cpu_fence(cunest::cpu::Scope scope);
void cunest_cpu_system_atomic();
}
#pragma GCC visibility pop
