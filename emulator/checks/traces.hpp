// Backtraces that are cheap enough to take at every allocation.
#pragma once

#include "binary.hpp"

namespace cunest::cpu {

// The running fiber's stack, or else the thread's.
Extent current_stack();

// Calls `visit(address)` for each caller until it returns false. Checked code keeps frame pointers.
// Other code may not, and then the walk ends early; it never reads outside the stack.
template <class Visit>
__attribute__((always_inline)) inline void walk_frames(Visit visit) {
    const Extent stack = current_stack();
    Address frame = Address(__builtin_frame_address(0));
    while (frame % sizeof(Address) == 0 && stack.holds(frame, 2 * sizeof(Address))) {
        const Address* record = reinterpret_cast<const Address*>(frame);
        if (!record[1] || !visit(record[1] - 1) || record[0] <= frame) return;
        frame = record[0];
    }
}

// A copy of a module's file that is never freed, since a block may outlive the module that
// allocated it. Equal files share one.
const std::string* keep_file(const std::string& file);

// Equal sites are one object, which is never freed.
const Site* site_of(const Trace& trace, const Binary& binary);
const Site* site_here(const Binary& binary);

}  // namespace cunest::cpu
