// How the rules find a block and report a fault in a checked module: by the heap's own records.
#pragma once

#include "../executor/launch.hpp"

namespace cunest::cpu {

// Where a checked kernel allocated the live block at `p`, or null.
const Site* allocated_at(Address p);

}  // namespace cunest::cpu
