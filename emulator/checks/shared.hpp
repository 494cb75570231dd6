// The state of one worker's shared memory.
#pragma once

#include <optional>

#include "../executor/worker.hpp"
#include "binary.hpp"

namespace cunest::cpu {

class SharedMemory {
public:
    void begin_launch(const Worker& worker);
    void begin_block();

    bool holds(Address p) const { return statics.holds(p) || dynamic.holds(p); }
    // None for the other thread-local data that lies between the variables, such as threadIdx.
    std::optional<Object> find(Address p);

    // A variable is closed until the launch first touches it, so that each block has to reset only
    // the variables of its own kernel.
    Shadow statics, dynamic;

private:
    Objects variables_;
    Extent launch_bytes_;  // the part of `dynamic` that the launch asked for
    std::vector<Extent> opened_;
    std::vector<unsigned char> static_states_, dynamic_states_;
};

}  // namespace cunest::cpu
