#include "memory.hpp"

#include <unistd.h>

#include <deque>
#include <map>

#include "findings.hpp"
#include "image.hpp"
#include "state.hpp"

namespace cunest::cpu::program {

Zone cuda_memory;

namespace {

constexpr std::size_t kMargin = std::size_t(4) << 30;  // at each end of a ring, for stray indexes
constexpr std::size_t kRememberedFrees = 1 << 18;
constexpr std::size_t kLargestScanned = 16 << 20;

using Blocks = std::map<Address, Block>;

struct Ring {
    std::size_t next = 0, in_use = 0;
    std::optional<Failure> failure;
};

struct Memory {
    std::mutex lock;
    Blocks live, freed;
    std::deque<Address> freed_order;
    Ring rings[4];
    Word serial = 0;
};

Memory& memory() { return forever<Memory>(); }

std::size_t round_up(std::size_t n, std::size_t unit) { return (n + unit - 1) / unit * unit; }

// CUDA's heap rounds a block up and gives it a header.
std::size_t charge(Space space, std::size_t bytes) {
    return space == Space::kHeap ? round_up(bytes, 16) + 16 : bytes;
}

// The heap's ring is short, because its small blocks never give their pages back.
std::size_t ring_bytes(Space space) {
    const std::size_t most = kSpaceBytes - 2 * kMargin;
    if (space != Space::kHeap) return most;
    return std::clamp<std::size_t>(8 * device().heap_limit, 256 << 20, most);
}

// The first of `blocks` that ends at or after `p`.
Blocks::iterator reaching(Blocks& blocks, Address p) {
    const auto after = blocks.upper_bound(p);
    return after != blocks.begin() && std::prev(after)->second.end() >= p ? std::prev(after)
                                                                          : after;
}

Address find_room(Space space, std::size_t bytes, std::size_t align) {
    // An index that is off by the block's own length still hits no other block.
    const std::size_t gap =
        std::clamp<std::size_t>(bytes, space == Space::kHeap ? 64 : 2048, 1 << 26);
    const Address base = cuda_memory.start + int(space) * kSpaceBytes + kMargin;
    std::size_t& next = memory().rings[int(space)].next;
    for (int laps = 0; laps < 2;) {
        const Address start = round_up(base + next + gap, align), end = start + bytes + gap;
        const auto other = reaching(memory().live, start - gap + 1);
        if (end - base > ring_bytes(space)) {
            next = 0, ++laps;
        } else if (other != memory().live.end() && other->first < end) {
            next = other->second.end() - base;
        } else {
            next = end - base;
            Blocks& freed = memory().freed;
            freed.erase(reaching(freed, start - gap + 1), freed.lower_bound(end));
            return start;
        }
    }
    return 0;
}

void note_blocks_held_by(const Block& holder) {
    if (holder.size > kLargestScanned) return;
    for (Address at = holder.start; at + 8 <= holder.end(); at += 8) {
        const Address word = *reinterpret_cast<const Address*>(at);
        const auto held = cuda_memory.holds(word) ? memory().live.find(word) : memory().live.end();
        if (held != memory().live.end()) held->second.holder_freed = holder.freed;
    }
}

// Gives back the pages of a freed block that no live block shares.
void drop_pages(const Block& block) {
    static const std::size_t page = sysconf(_SC_PAGESIZE);
    Address first = block.start / page * page, last = round_up(block.end(), page);
    const auto after = memory().live.upper_bound(block.start);
    if (after != memory().live.end() && after->first < last) last -= page;
    if (after != memory().live.begin() && std::prev(after)->second.end() > first) first += page;
    if (first >= last) return;
    madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
    madvise(cuda_memory.at(first), last - first, MADV_DONTNEED);
}

void retire(Blocks::iterator entry, const char* releaser, const Site* site) {
    auto node = memory().live.extract(entry);
    Block& block = node.mapped();
    block.releaser = releaser;
    block.freed = site;
    note_blocks_held_by(block);
    cuda_memory.set(block, kClosed);
    // A small block keeps its bytes a while, so that a use after free reads what a GPU would.
    if (block.size > 1 << 20) drop_pages(block);
    memory().rings[int(block.space)].in_use -= charge(block.space, block.size);
    memory().freed_order.push_back(block.start);
    memory().freed.insert(std::move(node));

    std::deque<Address>& order = memory().freed_order;
    if (constexpr std::size_t kKept = 256; order.size() > kKept) {
        const auto old = memory().freed.find(order[order.size() - kKept - 1]);
        if (old != memory().freed.end() && old->second.space != Space::kHeap)
            drop_pages(old->second);
    }
    if (order.size() > kRememberedFrees) {
        memory().freed.erase(order.front());
        order.pop_front();
    }
}

void report_bad_free(Address p, const char* releaser) {
    const std::optional<Block> block = block_near(p);
    if (!block || (!block->holds(p) && p != block->start)) {
        Finding("invalid-free", "not-allocated").text("call", releaser).number("address", p);
        return;
    }
    const bool twice = p == block->start && block->freed;
    Finding(twice ? "double-free" : "invalid-free", twice               ? "twice"
                                                    : p == block->start ? "wrong-call"
                                                                        : "interior")
        .text("call", releaser)
        .number("address", p)
        .block(*block);
}

}  // namespace

const char* name_of(Space space) {
    constexpr const char* kNames[] = {"device", "heap", "managed", "pinned"};
    return kNames[int(space)];
}

void reserve_memory() {
    constexpr std::size_t kBytes = 4 * kSpaceBytes;
    auto* pages = static_cast<unsigned char*>(reserve_pages(2 * kBytes + 16));
    if (!pages) give_up("the checker could not reserve 512 GiB of addresses; see ulimit -v");
    cuda_memory = {{Address(pages), kBytes}, pages + kBytes};
}

void* allocate(Space space, std::size_t bytes, std::size_t align, const char* allocator) {
    const Site* site = here();
    std::unique_lock guard(memory().lock);
    Ring& ring = memory().rings[int(space)];
    const std::size_t limit = space == Space::kHeap ? device().heap_limit.load() : kDeviceBytes;
    const bool fits = bytes <= limit && ring.in_use + charge(space, bytes) <= limit;
    const Address start = fits ? find_room(space, bytes, align) : 0;
    if (!start) {
        ring.failure = {site, allocator, bytes, ring.in_use};
        return nullptr;
    }
    ring.in_use += charge(space, bytes);
    memory().live.emplace(start, Block{{start, bytes}, space, ++memory().serial, allocator, site});
    guard.unlock();
    cuda_memory.set({start, bytes}, kUnwritten);
    return std::memset(reinterpret_cast<void*>(start), kPoison, bytes);
}

bool release(void* p, std::initializer_list<Space> spaces, const char* releaser) {
    const Site* site = here();
    std::unique_lock guard(memory().lock);
    const auto entry = memory().live.find(Address(p));
    if (entry != memory().live.end() &&
        std::count(spaces.begin(), spaces.end(), entry->second.space)) {
        retire(entry, releaser, site);
        return true;
    }
    guard.unlock();
    report_bad_free(Address(p), releaser);
    return false;
}

void release_all(const char* releaser) {
    const Site* site = here();
    std::lock_guard guard(memory().lock);
    while (!memory().live.empty()) retire(memory().live.begin(), releaser, site);
    for (Ring& ring : memory().rings) ring.failure.reset();
}

std::optional<Block> block_near(Address p) {
    if (!cuda_memory.holds(p)) return std::nullopt;
    std::lock_guard guard(memory().lock);
    const Block* best = nullptr;
    const auto consider = [&](const Block& block) {
        if (block.space != space_of(p)) return;
        if (!best || block.distance(p) < best->distance(p)) best = &block;
    };
    for (const Blocks* blocks : {&memory().live, &memory().freed}) {
        const auto after = blocks->upper_bound(p);
        if (after != blocks->begin()) consider(std::prev(after)->second);
        if (after != blocks->end()) consider(after->second);
    }
    return best ? std::optional(*best) : std::nullopt;
}

std::vector<Block> live_blocks() {
    std::lock_guard guard(memory().lock);
    std::vector<Block> blocks;
    for (const auto& [start, block] : memory().live) blocks.push_back(block);
    std::sort(blocks.begin(), blocks.end(),
              [](const Block& a, const Block& b) { return a.serial < b.serial; });
    return blocks;
}

std::size_t bytes_in_use(Space space) {
    std::lock_guard guard(memory().lock);
    return memory().rings[int(space)].in_use;
}

void note_fill(Address p, std::size_t bytes) {
    const Site* site = here();
    std::lock_guard guard(memory().lock);
    if (const auto entry = memory().live.find(p); entry != memory().live.end()) {
        entry->second.filled = site;
        entry->second.filled_bytes = bytes;
    }
}

std::optional<Failure> last_failure(Space space) {
    std::lock_guard guard(memory().lock);
    return memory().rings[int(space)].failure;
}

}  // namespace cunest::cpu::program
