#include "holes.hpp"

namespace cunest::core {
namespace {

using namespace heap;

constexpr u64 kMostRemembered = 4096;

u64 room_for(u64 bytes) { return bytes ? round_up(bytes, kGranule) : kGranule; }

}  // namespace

u64 Holes::take(u64 bytes) {
    auto& holes = nest_.heap.holes;
    for (; tries_left_ > 0; --tries_left_) {
        const auto smallest = holes.lower_bound({room_for(bytes), 0});
        if (smallest == holes.end()) break;
        if (const auto taken = verify(holes.extract(smallest).value().second, bytes)) {
            --tries_left_;
            return taken_.emplace_back(*taken).address;
        }
    }
    return 0;
}

// The span may have been emptied and its slabs used anew, so only its marks can tell.
std::optional<Holes::Taken> Holes::verify(u64 address, u64 bytes) {
    if (!mirror_) mirror_ = std::make_unique<Mirror>(nest_, blocking_);
    const Block block = mirror_->find(address);
    const bool fits = block.status == Block::kFreed && block.room >= room_for(bytes);
    const auto is_same = [&](const Taken& other) { return other.address == address; };
    if (!fits || mirror_->base + block.start != address) return {};
    if (std::any_of(taken_.begin(), taken_.end(), is_same)) return {};
    u32 head = u32(block.start >> kSlabShift);
    const auto kind = [&] { return kind_of(mirror_->load<u32>(entry_offset(head))); };
    if (kind() == kTail) head = mirror_->load<u32>(entry_offset(head) + kEntryLink);
    return kind() == kPacked ? std::optional(Taken{address, bytes, block.room, head})
                             : std::nullopt;
}

void Holes::commit() {
    Arena& arena = nest_.context.arena;
    for (const auto [address, bytes, room, head] : std::exchange(taken_, {})) {
        const u64 span = arena.address_of(head), used = room_for(bytes);
        const u64 mark = span + (address - span) / kGranule;
        if (used < room) {
            nest_.device.write(mark + used / kGranule, u8(kMarkStart | kMarkFreed));
            nest_.heap.holes.emplace(room - used, address + used);
        }
        u32 state;
        nest_.device.read(state, arena.entry_of(head));
        nest_.device.write(arena.entry_of(head), state + 1);
        nest_.device.write(mark, u8(kMarkStart | (used - bytes)));
    }
}

void Holes::add(const std::vector<Extent>& freed) {
    auto& holes = nest_.heap.holes;
    for (const auto [address, size] : freed) {
        if (size > kLargestPacked || holes.size() >= kMostRemembered) continue;
        if (nest_.context.arena.holder(address) != nest_.heap.owner) continue;
        holes.emplace(room_for(size), address);
    }
}

}  // namespace cunest::core
