// A stack on which one CUDA thread can stop and go on later. A fiber never changes OS thread.
#pragma once

#include <cstddef>
#include <cstdint>

#if !defined(__x86_64__) || defined(CUNEST_PORTABLE_FIBERS)
#define CUNEST_UCONTEXT
#include <ucontext.h>
#endif

namespace cunest::cpu {

class Context {
public:
    // Makes the next switch to this context call `start`, which must not return.
    void prepare(char* stack, std::size_t bytes, void (*start)());
    void switch_to(Context& next);

private:
#ifdef CUNEST_UCONTEXT
    ucontext_t state_;
#else
    void* stack_pointer_ = nullptr;
#endif
};

class Stack {
public:
    // A GPU thread may have 512 KiB of local memory. Untouched pages cost nothing.
    static constexpr std::size_t kBytes = 640 << 10;
    static constexpr std::size_t kGuardBytes = 64 << 10;

    // Check `base()` for null.
    Stack();
    ~Stack();
    Stack(const Stack&) = delete;

    char* base() const { return base_; }
    bool holds(std::uintptr_t address) const { return address - std::uintptr_t(base_) < kBytes; }
    bool guards(std::uintptr_t address) const {
        return std::uintptr_t(base_) - address - 1 < kGuardBytes;
    }

private:
    char* base_ = nullptr;
    bool split_ = false;  // whether the guard is a mapping of its own
};

}  // namespace cunest::cpu
