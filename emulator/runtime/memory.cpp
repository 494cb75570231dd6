#include "memory.hpp"

#include "../checks/races.hpp"
#include "findings.hpp"
#include "hosted.hpp"
#include "image.hpp"
#include "ring.hpp"
#include "state.hpp"

namespace cunest::cpu::program {

Shadow cuda_memory;

namespace {

// The first half of each space is its main ring. The second half of the heap is a ring for each
// worker's small blocks, so that threads which allocate at once do not queue.
constexpr std::size_t kMainBytes = kSpaceBytes / 2;
constexpr std::size_t kWorkerRings = 32, kWorkerRingBytes = kMainBytes / kWorkerRings;
constexpr std::size_t kSmallBlock = 16 << 10;
constexpr std::size_t kLargestScanned = 16 << 20;
constexpr std::size_t kMostFailures = 64;

struct Memory {
    Ring rings[4 + kWorkerRings];  // the main ones first, by `Space`
    alignas(64) std::atomic<std::size_t> in_use[4] = {};
    std::atomic<Word> serial{0};
    alignas(64) std::mutex failures_lock;
    std::vector<Failure> failures[4];
};

Memory& memory() { return forever<Memory>(); }

// The last serial number before this process was forked.
Word inherited = 0;
const int at_fork = pthread_atfork(nullptr, nullptr, [] { inherited = memory().serial; });

Address start_of(Space space) { return cuda_memory.start + int(space) * kSpaceBytes; }

Ring& ring_of(Address p) {
    const Space space = space_of(p);
    const std::size_t offset = p - start_of(space);
    if (space != Space::kHeap || offset < kMainBytes) return memory().rings[int(space)];
    return memory().rings[4 + (offset - kMainBytes) / kWorkerRingBytes];
}

// CUDA's heap rounds a block up and gives it a header.
std::size_t charge(Space space, std::size_t bytes) {
    return space == Space::kHeap ? (bytes + 15) / 16 * 16 + 16 : bytes;
}

// An eighth of the ring is left at each end, for stray indexes.
Address place_in(Extent ring_range, std::size_t length, const Block& block, std::size_t align) {
    const std::size_t margin = ring_range.size / 8;
    Ring& ring = ring_of(ring_range.start);
    std::lock_guard guard(ring.lock);
    return ring.add(block, align, {ring_range.start + margin, std::min(length, 6 * margin)});
}

Address place(const Block& block, std::size_t align) {
    const Extent main{start_of(block.space), kMainBytes};
    if (block.space != Space::kHeap) return place_in(main, kMainBytes, block, align);
    const std::size_t length = std::max<std::size_t>(8 * device().heap_limit, 64 << 20);
    if (block.size <= kSmallBlock) {
        const std::size_t index = Worker::running()->index() % kWorkerRings;
        const Extent own{main.end() + index * kWorkerRingBytes, kWorkerRingBytes};
        if (const Address start = place_in(own, length, block, align)) return start;
    }
    const Address start = place_in(main, length, block, align);
    return start ? start : place_in(main, kMainBytes, block, align);
}

// Calls `visit(pointer)` for each word of `block` that points into CUDA's memory.
template <class Visit>
void for_each_pointer(const Block& block, Visit visit) {
    if (block.size > kLargestScanned) return;
    for (Address at = block.start; at + 8 <= block.end(); at += 8) {
        const Address word = *reinterpret_cast<const Address*>(at);
        if (cuda_memory.holds(word)) visit(word);
    }
}

void note_holder_freed(Address p, const Site* site) {
    Ring& ring = ring_of(p);
    std::lock_guard guard(ring.lock);
    if (const auto held = ring.live.find(p); held != ring.live.end()) {
        held->second.holder_freed = site;
    }
}

}  // namespace

void report_bad_free(Address p, const char* releaser) {
    const std::optional<Block> block = block_near(p);
    const bool at_start = block && p == block->start, inside = block && block->holds(p);
    const bool twice = at_start && block->freed;
    const char* cause = at_start ? "wrong-call" : inside ? "interior" : "not-allocated";
    Finding finding(twice ? "double-free" : "invalid-free", twice ? "twice" : cause);
    finding.text("call", releaser).number("address", p);
    if (at_start || inside) finding.block(*block);
}

bool device_only(Address p) { return p - cuda_memory.start < 2 * kSpaceBytes || in_arena(p); }

std::optional<Space> allocated_in(Address p) {
    const std::optional<Block> block = block_near(p);
    if (!block || block->freed || !block->holds(p)) return std::nullopt;
    return in_arena(p) ? Space::kDevice : block->space;
}

void reserve_memory() {
    constexpr std::size_t kBytes = 4 * kSpaceBytes;
    auto* pages = reserve_pages(2 * kBytes + 16);
    if (!pages) give_up("the checker could not reserve 512 GiB of addresses; see ulimit -v");
    cuda_memory = {{Address(pages), kBytes}, pages + kBytes};
}

void* allocate(Space space, std::size_t bytes, std::size_t align, const char* allocator) {
    if (space == Space::kHeap && !device().heap_in_use) device().heap_in_use = true;
    if (space == Space::kHeap && hosted()) return hosted()->allocate(bytes, align);
    const Block block{{{0, bytes}, space}, ++memory().serial, allocator, here()};
    const std::size_t limit = space == Space::kHeap ? device().heap_limit.load() : kDeviceBytes;
    std::atomic<std::size_t>& in_use = memory().in_use[int(space)];
    std::size_t before = in_use;
    while (bytes <= limit && before + charge(space, bytes) <= limit) {
        if (!in_use.compare_exchange_weak(before, before + charge(space, bytes))) continue;
        if (const Address start = place(block, align)) {
            if (is_checking()) cuda_memory.poison({start, bytes});
            if (races) races->forget({start, bytes});
            return reinterpret_cast<void*>(start);
        }
        in_use -= charge(space, bytes);
        break;
    }
    std::lock_guard guard(memory().failures_lock);
    std::vector<Failure>& failed = memory().failures[int(space)];
    const auto same = std::find_if(failed.begin(), failed.end(),
                                   [&](const Failure& f) { return f.site == block.allocated; });
    if (same != failed.end()) failed.erase(same);
    if (failed.size() == kMostFailures) failed.erase(failed.begin());
    failed.push_back({block.allocated, allocator, bytes, before});
    return nullptr;
}

bool release(void* pointer, std::initializer_list<Space> spaces, const char* releaser) {
    if (races) races->settle();
    if (hosted() && on_device()) return hosted()->release(pointer), true;
    const Address p = Address(pointer);
    if (cuda_memory.holds(p) && std::count(spaces.begin(), spaces.end(), space_of(p))) {
        const Site* site = here();
        Ring& ring = ring_of(p);
        std::unique_lock guard(ring.lock);
        if (const auto entry = ring.live.find(p); entry != ring.live.end()) {
            // Freed blocks of the heap keep their bytes, so `live_blocks` can look at them later.
            std::vector<Address> held;
            if (space_of(p) != Space::kHeap && is_checking()) {
                for_each_pointer(entry->second, [&](Address word) { held.push_back(word); });
            }
            const Block& block = ring.retire(entry, releaser, site);
            memory().in_use[int(block.space)] -= charge(block.space, block.size);
            guard.unlock();
            for (const Address word : held) note_holder_freed(word, site);
            return true;
        }
    }
    report_bad_free(p, releaser);
    return false;
}

void release_all(const char* releaser) {
    const Site* site = here();
    for (Ring& ring : memory().rings) {
        std::lock_guard guard(ring.lock);
        while (!ring.live.empty()) ring.retire(ring.live.begin(), releaser, site);
    }
    std::lock_guard guard(memory().failures_lock);
    for (auto& bytes : memory().in_use) bytes = 0;
    for (auto& failure : memory().failures) failure.clear();
}

std::optional<Block> block_near(Address p) {
    if (!cuda_memory.holds(p)) return arena_block(p);
    Ring& ring = ring_of(p);
    std::lock_guard guard(ring.lock);
    const Block* block = ring.nearest(p);
    return block ? std::optional(*block) : std::nullopt;
}

std::vector<Block> live_blocks() {
    std::vector<Block> blocks;
    for (Ring& ring : memory().rings) {
        std::lock_guard guard(ring.lock);
        for (const auto& [start, block] : ring.live) {
            if (block.serial > inherited) blocks.push_back(block);
        }
    }
    if (blocks.empty()) return blocks;
    std::map<Address, const Site*> holders;
    for (Ring& ring : memory().rings) {
        std::lock_guard guard(ring.lock);
        for (const auto& entry : ring.freed) {
            const Block& holder = entry.second;
            if (holder.space != Space::kHeap) break;
            for_each_pointer(holder, [&](Address word) { holders[word] = holder.freed_at; });
        }
    }
    for (Block& block : blocks) {
        if (!block.holder_freed && holders.count(block.start))
            block.holder_freed = holders[block.start];
    }
    std::sort(blocks.begin(), blocks.end(),
              [](const Block& a, const Block& b) { return a.serial < b.serial; });
    return blocks;
}

std::size_t bytes_in_use(Space space) { return memory().in_use[int(space)]; }

void note_fill(Address p, std::size_t bytes) {
    if (!cuda_memory.holds(p)) return;
    const Site* site = here();
    Ring& ring = ring_of(p);
    std::lock_guard guard(ring.lock);
    if (const auto entry = ring.live.find(p); entry != ring.live.end()) {
        entry->second.filled = site;
        entry->second.filled_bytes = bytes;
    }
}

std::vector<Failure> failures(Space space) {
    std::lock_guard guard(memory().failures_lock);
    return memory().failures[int(space)];
}

}  // namespace cunest::cpu::program
