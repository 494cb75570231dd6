// Puts an edit's new blocks where earlier edits freed packed ones. A span comes back only when its
// last block is freed, so without this one lasting block among short-lived ones would keep a span.
#pragma once

#include "mirror.hpp"

namespace cunest::core {

class Holes {
public:
    Holes(Nest& nest, Blocking blocking) : nest_(nest), blocking_(blocking) {}

    // The address for a new block, or 0. Its bytes may be written at once.
    u64 take(u64 bytes);
    // Makes those blocks live. Send the writer's windows first: they rewrite their spans' counts.
    void commit();
    // `freed` are blocks that the host has just freed, of which no pointer is left.
    void add(const std::vector<Extent>& freed);

private:
    struct Taken {
        u64 address, bytes, room;
        u32 head;
    };

    std::optional<Taken> verify(u64 address, u64 bytes);

    Nest& nest_;
    const Blocking blocking_;
    std::unique_ptr<Mirror> mirror_;
    std::vector<Taken> taken_;
    int tries_left_ = 8;  // each costs a round trip, and many blocks are worth a span of their own
};

}  // namespace cunest::core
