// A checked binary's variables, and the watch on one worker's shared memory.
#pragma once

#include <vector>

#include "../executor/worker.hpp"
#include "shadow.hpp"

namespace cunest::cpu {

// GAP_BYTES of compile/cpu/variables.py: the unused bytes on each side of a variable.
constexpr std::size_t kVariableGap = 1024;

// In rising order.
struct Extents {
    const Extent* items = nullptr;
    std::size_t count = 0;

    const Extent* begin() const { return items; }
    const Extent* end() const { return items + count; }
    // The one that holds `p`, or the closest within `reach`, or null.
    const Extent* near(Address p, std::size_t reach) const;
};

// Shared variables are thread-local, so these are offsets in the binary's thread-local block.
struct SharedLayout {
    Extents variables;
    Address thread_index;
};

class SharedWatch {
public:
    struct Verdict {
        enum { kFine, kOutOfBounds, kUnwritten } fault = kFine;
        Extent object{};
        const Extent* variable = nullptr;  // null for dynamic shared memory
    };

    void begin_launch(const Worker& worker, const SharedLayout& layout);
    void begin_block();

    bool holds(Address p) const { return statics.holds(p) || dynamic.holds(p); }
    Verdict check(Address p, std::size_t bytes, Use use);

    // A variable is closed until the launch first touches it, so that each block has to reset only
    // the variables of its own kernel.
    Zone statics, dynamic;

private:
    Extent place(const Extent& variable) const { return {base_ + variable.start, variable.size}; }

    Extents variables_;
    Address base_ = 0;
    Extent asked_;
    std::vector<Extent> opened_;
    std::vector<unsigned char> static_states_, dynamic_states_;
};

}  // namespace cunest::cpu
