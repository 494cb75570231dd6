// The memory that the CUDA runtime and a kernel's malloc hand out.
#pragma once

#include <optional>
#include <vector>

#include "../checks/shadow.hpp"

namespace cunest::cpu::program {

struct Block : Object {
    Word serial;
    const char* allocator;
    const Site* allocated;
    const char* releaser = nullptr;
    const Site* freed_at = nullptr;
    // The latest copy or fill from its first byte, and the freeing of a block that pointed to it.
    const Site* filled = nullptr;
    std::size_t filled_bytes = 0;
    const Site* holder_freed = nullptr;
};

constexpr std::size_t kSpaceBytes = std::size_t(64) << 30;

// All four spaces, in their order.
extern Shadow cuda_memory;

inline Space space_of(Address p) { return Space((p - cuda_memory.start) / kSpaceBytes); }
// Also true in cunest's arena.
bool device_only(Address p);
// The space of the live block that holds `p`.
std::optional<Space> allocated_in(Address p);

void reserve_memory();

// Null if the space is full.
void* allocate(Space space, std::size_t bytes, std::size_t align, const char* allocator);

// Reports it and gives false, unless `p` starts a live block in one of `spaces`.
bool release(void* p, std::initializer_list<Space> spaces, const char* releaser);

void report_bad_free(Address p, const char* releaser);
void release_all(const char* releaser);

// The block, live or freed, that holds `p`, or else the nearest one.
std::optional<Block> block_near(Address p);

// In the order of their allocation. The child of a fork gets only those that it allocated.
std::vector<Block> live_blocks();

std::size_t bytes_in_use(Space space);
void note_fill(Address p, std::size_t bytes);

// An allocation that failed. A null pointer probably came from one.
struct Failure {
    const Site* site;
    const char* allocator;
    std::size_t bytes, in_use;
};
// The latest at each place, the latest of all last.
std::vector<Failure> failures(Space space);

// ---- Ordinary host memory ----

void note_host_block(void* p, std::size_t bytes);
// The malloc block or global variable that holds `p`, if it is known.
std::optional<Object> host_object(Address p);
// For `p` on the stack: the bytes up to the next return address, which no variable passes.
std::optional<Extent> rest_of_frame(Address p);

// What cudaHostRegister has made visible to kernels.
bool register_host(Extent range);
bool unregister_host(Address start);
bool is_registered(Address p, std::size_t bytes);

}  // namespace cunest::cpu::program
