#include "ring.hpp"

#include <unistd.h>

#include "hosted.hpp"
#include "order.hpp"

namespace cunest::cpu::program {
namespace {

constexpr std::size_t kRemembered = 1 << 17;
// A wide gap gives a small block a page to itself, so beyond so many live blocks the gaps narrow.
constexpr std::size_t kCrowded = 4096, kSmall = 64 << 10;
// So many of the latest freed blocks keep their bytes, unless they are large. A use after free
// then reads what it would on a GPU.
constexpr std::size_t kKeptWhole = 256, kLarge = 1 << 20;

std::size_t round_up(std::size_t n, std::size_t unit) { return (n + unit - 1) / unit * unit; }

// The first of `blocks` that ends after `p`.
Ring::Blocks::iterator ending_after(Ring::Blocks& blocks, Address p) {
    if (blocks.empty() || blocks.rbegin()->second.end() <= p) return blocks.end();
    const auto after = blocks.upper_bound(p);
    return after != blocks.begin() && std::prev(after)->second.end() > p ? std::prev(after) : after;
}

}  // namespace

Address Ring::add(Block block, std::size_t align, Extent range) {
    // An index that is off by the block's own length still hits no other block.
    const std::size_t least = block.space == Space::kHeap ? 64 : 2048;
    const bool narrow =
        block.space != Space::kHeap && live.size() >= kCrowded && block.size < kSmall;
    const std::size_t gap = narrow ? std::max<std::size_t>(block.size / 8, 64)
                                   : std::clamp<std::size_t>(block.size, least, 1 << 26);
    for (int laps = 0; laps < 2;) {
        block.start = round_up(range.start + next_ + gap, align);
        const Address first = block.start - gap, last = block.end() + gap;
        const auto later = ending_after(live, first);
        if (last > range.end()) {
            next_ = 0, ++laps;
        } else if (later != live.end() && later->first < last) {
            next_ = later->second.end() - range.start;
        } else {
            next_ = last - range.start;
            auto old = ending_after(freed, first);
            while (old != freed.end() && old->first < last) old = freed.erase(old);
            return live.emplace_hint(later, block.start, block)->first;
        }
    }
    return 0;
}

const Block& Ring::retire(Blocks::iterator entry, const char* releaser, const Site* site) {
    if (freed_order_.size() == kRemembered) {
        freed.erase(freed_order_.front());
        freed_order_.pop_front();
    }
    Block& block = freed.insert(freed.end(), live.extract(entry))->second;
    block.releaser = releaser;
    block.freed = true;
    block.freed_at = site;
    if (is_checking()) cuda_memory.set(block, kClosed);
    freed_order_.push_back(block.start);
    if (block.size > kLarge) drop_pages(block);
    // The heap's rings are short instead: a system call would cost more than the rest of a free.
    if (block.space != Space::kHeap && freed_order_.size() > kKeptWhole) {
        const auto old = freed.find(freed_order_.end()[-std::ptrdiff_t(kKeptWhole) - 1]);
        if (old != freed.end()) drop_pages(old->second);
    }
    return block;
}

// Gives back those pages of a freed block that no live block shares, with their states and records.
void Ring::drop_pages(const Block& block) {
    static const std::size_t page = sysconf(_SC_PAGESIZE);
    Address low = block.start - (page - 1), high = block.end() + (page - 1);
    const auto after = live.upper_bound(block.start);
    if (after != live.begin()) low = std::max(low, std::prev(after)->second.end());
    if (after != live.end()) high = std::min(high, after->first);
    drop_records({low, high - low});
    const Address first = round_up(low, page);
    const Address last = high / page * page;
    if (first >= last) return;
    madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
    madvise(cuda_memory.at(first), last - first, MADV_DONTNEED);
}

const Block* Ring::nearest(Address p) const {
    const Block* best = nullptr;
    const auto consider = [&](const Block& block) {
        if (!best || block.distance(p) < best->distance(p)) best = &block;
    };
    for (const Blocks* blocks : {&live, &freed}) {
        const auto after = blocks->upper_bound(p);
        if (after != blocks->begin()) consider(std::prev(after)->second);
        if (after != blocks->end()) consider(after->second);
    }
    return best;
}

}  // namespace cunest::cpu::program
