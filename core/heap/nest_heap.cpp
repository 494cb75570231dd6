#include "nest_heap.hpp"

#include <algorithm>
#include <cstring>

#include "core/nvtx.hpp"

namespace cunest::core {

using namespace heap;

NestHeap::NestHeap(Arena& arena, std::optional<u64> limit)
    : arena(arena),
      limit(limit),
      most_(u32(std::min<u64>(limit.value_or(-1) >> kSlabShift, kSlabs))),
      owner(open()) {}

u64 NestHeap::open() {
    if (most_ < 1) {
        throw Error(Error::kMemory, "a nest takes at least " + with_commas(2 * kSlabBytes) +
                                        " bytes, and its limit is " + with_commas(*limit));
    }
    if (const u64 word = arena.pool.open(most_)) return word;
    throw DeviceFull("cannot open a nest: " + arena.device.name +
                     " is out of memory, or has reached the limit of " +
                     with_commas(kControlSlabs) +
                     " open nests; close some, or free memory elsewhere");
}

u32 NestHeap::take(u64 slabs) {
    if (slabs >= room() && slabs < most_) reclaim(0);
    return take_as_is(slabs);
}

u32 NestHeap::take_as_is(u64 slabs) {
    prepared_ = false;
    const bool allowed = slabs <= room();
    if (allowed) {
        if (const auto first = arena.pool.take(slab, u32(slabs))) return *first;
    }
    const std::string text =
        "cannot take " + with_commas(slabs * kSlabBytes) + " bytes: " + bound(slabs);
    if (allowed) throw DeviceFull(text);
    throw Error(Error::kMemory, text);
}

void NestHeap::prepare(Stream stream) {
    if (prepared_) return;
    Device& device = arena.device;
    if (!started_) device.zero(arena.address_of(slab), sizeof(heap::Nest), stream);
    arena.pool.revoke(slab);
    for (u32 page : arena.pool.new_pages(slab)) uncleared_pages_.push_back(page);
    for (u32 page : uncleared_pages_) device.zero(arena.address_of(page), sizeof(Page), stream);

    // The members that the host writes are adjacent, and end with the last page in use.
    constexpr u64 kStart = offsetof(heap::Nest, owner);
    const Pool::Pairs pages = arena.pool.pages(slab);
    const u32 last = pages.empty() ? 0 : pages.back().first;
    directory_.assign(offsetof(heap::Nest, pages) + 4 * (last + 1) - kStart, 0);
    const auto set = [&](u64 offset, auto value) {
        std::memcpy(&directory_[offset - kStart], &value, sizeof value);
    };
    set(kStart, owner);
    set(offsetof(heap::Nest, zone_words), last / 64 + 1);
    set(offsetof(heap::Nest, held), arena.pool.held(owner));
    set(offsetof(heap::Nest, limited), u32(limit.has_value()));
    for (const auto& [zone, page] : pages) set(offsetof(heap::Nest, pages) + 4 * zone, page);
    device.copy(Copy::kToDevice, arena.address_of(slab) + kStart, u64(directory_.data()),
                directory_.size(), stream);
    uncleared_pages_.clear();
    started_ = prepared_ = true;
}

void NestHeap::prepare_now() {
    if (!prepared_) arena.device.at_once([&](Stream stream) { prepare(stream); });
}

std::vector<NestHeap::Zone> NestHeap::read_zones() {
    prepare_now();
    std::vector<Zone> zones;
    for (const auto& [zone, page] : arena.pool.pages(slab)) {
        zones.push_back({zone << kZoneShift, arena.address_of(page), {}});
        arena.device.read(zones.back().page, zones.back().address);
    }
    return zones;
}

void NestHeap::reserve(u64 bytes) {
    const NvtxRange range("reserve", bytes);
    const u64 wanted = slabs_for(bytes);
    if (wanted > most_) {
        throw Error(Error::kMemory,
                    "cannot reserve " + with_commas(bytes) + " bytes: " + bound(wanted));
    }
    i64 missing = wanted;
    for (const Zone& zone : read_zones()) {
        for (u64 word : zone.page.slabs[kSpareSet]) missing -= __builtin_popcountll(word);
    }
    // Near the limit, it gets what is left beside a page for each zone that it may touch.
    missing = std::min(missing, i64(room()) - (room() >> kZoneShift) - 2);
    if (missing > 0) {
        arena.lock_service();  // loads it, while a failure still loses nothing
        const u32 first = take_as_is(missing);
        prepare_now();
        arena.make_spare(slab, first, u32(missing));
    }
    floor_ = wanted;
}

void NestHeap::reclaim(std::optional<u64> keep) {
    if (!started_) return;
    drain_cursors();
    u64 staying = keep.value_or(floor_);
    for (Zone& zone : read_zones()) {
        Extents leaving;
        for (u32 i = 0; i < 1u << kZoneShift; ++i) {
            const u64 bit = 1ull << i % 64;
            if (!(zone.page.slabs[kSpareSet][i / 64] & bit)) continue;
            if (staying && staying--) continue;
            // Out of every set, since a class's may still list a slab that has become spare.
            for (auto& set : zone.page.slabs) set[i / 64] &= ~bit;
            leaving.add(zone.first + i, 1);
        }
        if (!leaving.runs().empty()) arena.device.write(zone.address, zone.page);
        for (const auto& [first, end] : leaving.runs()) give_back(first, end - first);
    }
    for (auto hole = holes.begin(); hole != holes.end();) {
        hole = arena.holder(hole->second) == owner ? std::next(hole) : holes.erase(hole);
    }
    prepared_ = false;  // kernels must learn that it holds less
    prepare_now();
    reclaim_above_ = reserved_bytes() / 4 * 5 + kSlabBytes;
}

void NestHeap::free(const std::vector<u64>& blocks) {
    if (blocks.empty()) return;
    prepare_now();
    arena.free(blocks);
    // The host takes only new slabs, so those that it empties must go back now and then.
    if (reserved_bytes() > reclaim_above_) reclaim();
}

void NestHeap::drain_cursors() {
    prepare_now();
    arena.drain_cursors(slab);
}

u64 NestHeap::failed_allocations() {
    u64 count = 0;
    const u64 address = arena.address_of(slab) + offsetof(heap::Nest, failed_allocations);
    if (started_) arena.device.read(count, address);
    return count;
}

std::string NestHeap::failure() const {
    const Mailbox& box = arena.pool.box(slab);
    std::string cause = bound(slabs_for(box.failed_bytes));
    if (box.timed_out) {
        cause =
            "the host did not answer in time, as under a debugger or a profiler; call "
            "nest.reserve(nbytes) before the launch";
    } else if (limit && kSlabBytes < box.failed_bytes && box.failed_bytes < *limit) {
        cause += "; a block needs its room in one piece, which another try may find";
    }
    return "a kernel could not allocate " + with_commas(box.failed_bytes) + " bytes: " + cause;
}

Error NestHeap::take_failure() {
    const Error error(Error::kMemory, failure());
    Mailbox& box = arena.pool.box(slab);
    box.failed = box.timed_out = 0;
    prepared_ = false;  // a grant may have come too late
    return error;
}

std::string NestHeap::bound(u64 slabs) const {
    const std::string held = (arena.device.in_program ? "the heap holds " : "the nest holds ") +
                             with_commas(reserved_bytes()) + " bytes";
    if (limit && slabs + (slabs >> kZoneShift) + 1 >= room()) {
        return held + ", and its limit is " + with_commas(*limit);
    }
    return held + " with " + (limit ? "a limit of " + with_commas(*limit) : "no limit") + ", and " +
           arena.device.name + " (" + with_commas(arena.device.total_memory) +
           " bytes) has too little left";
}

}  // namespace cunest::core
