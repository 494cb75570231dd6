// A range of CUDA's memory that is handed out in a circle, so that a freed address comes back as
// late as possible. Its blocks lie apart, and freed ones are remembered until their place is taken.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "memory.hpp"

namespace cunest::cpu::program {

// Hold `lock` for any use.
class Ring {
public:
    using Blocks = std::map<Address, Block>;

    // Places `block` somewhere in `range`, and gives its address, or 0 if there is no room.
    Address add(Block block, std::size_t align, Extent range);
    const Block& retire(Blocks::iterator entry, const char* releaser, const Site* site);
    // The block, live or freed, that holds `p` or is closest to it.
    const Block* nearest(Address p) const;

    std::mutex lock;
    Blocks live, freed;

private:
    void drop_pages(const Block& block);

    std::size_t next_ = 0;
    std::deque<Address> freed_order_;
};

}  // namespace cunest::cpu::program
