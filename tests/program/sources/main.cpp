#include <atomic>
#include <new>

#include "cases.hpp"

// On the CPU, malloc is the kernel's while one runs, and the emulator uses `new` at such times.
extern "C" __attribute__((weak)) void* __real_malloc(std::size_t);
extern "C" __attribute__((weak)) void __real_free(void*);

namespace {
void* host_malloc(std::size_t bytes) {
    return __real_malloc ? __real_malloc(bytes) : malloc(bytes);
}
void host_free(void* p) { __real_free ? __real_free(p) : free(p); }

thread_local long calls_left = -1;
std::atomic<long> live{0};
}  // namespace

void fail_new_after(long calls) { calls_left = calls; }
long live_host_blocks() { return live; }

void* operator new(std::size_t bytes) {
    void* p = bytes >= 1024 && calls_left-- == 0 ? nullptr : host_malloc(bytes + !bytes);
    if (!p) throw std::bad_alloc();
    return ++live, p;
}

void operator delete(void* p) noexcept { live -= p != nullptr, host_free(p); }
void operator delete(void* p, std::size_t) noexcept { operator delete(p); }
void* operator new[](std::size_t bytes) { return operator new(bytes); }
void operator delete[](void* p) noexcept { operator delete(p); }
void operator delete[](void* p, std::size_t) noexcept { operator delete(p); }

void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
    void* p = host_malloc(bytes + !bytes);
    return live += p != nullptr, p;
}

int main(int, char** argv) { cases().at(argv[1])(); }
