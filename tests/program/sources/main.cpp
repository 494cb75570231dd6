#include <atomic>
#include <new>

#include "cases.hpp"

namespace {
thread_local long calls_left = -1;
std::atomic<long> live{0};
}  // namespace

void fail_new_after(long calls) { calls_left = calls; }
long live_host_blocks() { return live; }

void* operator new(std::size_t bytes) {
    void* p = calls_left-- == 0 ? nullptr : std::malloc(bytes + !bytes);
    if (!p) throw std::bad_alloc();
    return ++live, p;
}

void operator delete(void* p) noexcept { live -= p != nullptr, std::free(p); }
void operator delete(void* p, std::size_t) noexcept { operator delete(p); }
void* operator new[](std::size_t bytes) { return operator new(bytes); }
void operator delete[](void* p) noexcept { operator delete(p); }
void operator delete[](void* p, std::size_t) noexcept { operator delete(p); }

void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
    void* p = std::malloc(bytes + !bytes);
    return live += p != nullptr, p;
}

int main(int, char** argv) { cases().at(argv[1])(); }
