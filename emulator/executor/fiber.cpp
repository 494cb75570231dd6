#include "fiber.hpp"

#include <sys/mman.h>

#include <atomic>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace cunest::cpu {
namespace {

// MADV_GUARD_INSTALL, of Linux 6.13, which older headers lack.
constexpr int kInstallGuard = 102;
// Without it, a guard splits a mapping in two, and Linux allows a process about 65,000 mappings.
std::atomic<int> guards_left{16384};

// Frames of an abandoned fiber never return, so AddressSanitizer would keep their red zones.
void forget_frames([[maybe_unused]] char* stack, [[maybe_unused]] std::size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
    __asan_unpoison_memory_region(stack, bytes);
#endif
}

}  // namespace

Stack::Stack() {
    void* start = mmap(nullptr, kGuardBytes + kBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (start == MAP_FAILED) return;
    madvise(start, kGuardBytes + kBytes, MADV_NOHUGEPAGE);
    base_ = static_cast<char*>(start) + kGuardBytes;
    if (madvise(start, kGuardBytes, kInstallGuard) == 0) return;
    split_ = guards_left.load() > 0 && mprotect(start, kGuardBytes, PROT_NONE) == 0;
    guards_left -= split_;
}

Stack::~Stack() {
    if (!base_) return;
    forget_frames(base_, kBytes);
    munmap(base_ - kGuardBytes, kGuardBytes + kBytes);
    guards_left += split_;
}

#ifdef CUNEST_UCONTEXT

void Context::prepare(char* stack, std::size_t bytes, void (*start)()) {
    forget_frames(stack, bytes);
    getcontext(&state_);
    state_.uc_stack = {stack, 0, bytes};
    state_.uc_link = nullptr;
    makecontext(&state_, start, 0);
}

void Context::switch_to(Context& next) { swapcontext(&state_, &next.state_); }

#else

// swapcontext makes a system call for the signal mask, which costs a hundred times as much.
// The unwind information covers the pushes, where a stack may overflow.
extern "C" void cunest_switch_stack(void** save, void* next);
asm(R"(
    .pushsection .text
    .hidden cunest_switch_stack
    .globl cunest_switch_stack
    .type cunest_switch_stack, @function
cunest_switch_stack:
    .cfi_startproc
    .irp saved, rbp, rbx, r12, r13, r14, r15
    push %\saved; .cfi_adjust_cfa_offset 8
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .cfi_endproc
    .size cunest_switch_stack, . - cunest_switch_stack
    .popsection
)");

void Context::prepare(char* stack, std::size_t bytes, void (*start)()) {
    forget_frames(stack, bytes);
    // Six saved registers, the address to go to, and a null return address that ends backtraces.
    auto* frame = reinterpret_cast<std::uintptr_t*>(stack + bytes) - 8;
    for (int i = 0; i < 8; ++i) frame[i] = 0;
    frame[6] = reinterpret_cast<std::uintptr_t>(start);
    stack_pointer_ = frame;
}

void Context::switch_to(Context& next) {
    cunest_switch_stack(&stack_pointer_, next.stack_pointer_);
}

#endif

}  // namespace cunest::cpu
