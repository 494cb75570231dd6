// CUDA's rules for who may touch which memory.
#pragma once

#include "../checks/shadow.hpp"

namespace cunest::cpu::program {

struct Access {
    Address p;
    std::size_t bytes;
    Use use;
    const char* call = nullptr;  // the function that makes the access for the program
};

// Pointers this low come from adding an index to null.
constexpr Address kNullRange = Address(1) << 32;

// By host code or by a kernel, whichever is running. It may end the kernel.
void check_access(const Access& access);

// Reports an access to CUDA's memory that no live block holds.
void report_stray(const Access& access);

// Reports the use of a null pointer, or the failed allocation that it came from.
void report_null(const Access& access, const Site* site = nullptr);

// Call before a launch: host code may have built an object in managed memory.
void settle_host_stores();

Observer& program_observer();

}  // namespace cunest::cpu::program
