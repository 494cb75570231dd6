// A program that has cunest's heap in place of CUDA's: see cunest/cpu/hosted.hpp.
#pragma once

#include "../checks/arena.hpp"
#include "cunest/cpu/hosted.hpp"
#include "memory.hpp"

namespace cunest::cpu::program {

inline const HostedHeap* hosted() { return &cunest_hosted_heap; }
inline bool is_checking() { return !hosted() || hosted()->checked; }

// Where the heap and all nests are. Empty until the first of them is opened, and if the program is
// not checked.
Arena arena();
bool in_arena(Address p);
// Null unless this thread is running a checked kernel.
inline thread_local ArenaChecks* arena_checks = nullptr;

// The block, live or freed, that holds `p`.
std::optional<Block> arena_block(Address p);
// Those of the process's heap. A nest frees its own.
std::vector<Block> live_arena_blocks();

}  // namespace cunest::cpu::program
