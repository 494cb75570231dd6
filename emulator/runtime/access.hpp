// CUDA's rules for which side may touch which memory. checks/rules.hpp has the others.
#pragma once

#include "../checks/rules.hpp"

namespace cunest::cpu::program {

// The block that an access to CUDA's memory is meant for. Of a live block that holds the whole
// access it gives only that part, which takes no lock.
Object cuda_block(const Access& access);

// Reports the use of a null pointer, or the failed allocation that it came from.
void report_null(const Access& access, const Site* site = nullptr);

// Call before a launch: host code may have built an object in managed memory.
void settle_host_stores();

}  // namespace cunest::cpu::program
