// From any address in a nest to the block that holds it, for kernels and for the host.
#pragma once

#include "format.hpp"

namespace cunest::heap {

// Offsets count from the start of the arena.
struct Block {
    enum Status { kNone, kFreed, kLive };
    Status status;
    u64 start;
    u64 size;  // as asked for
    u64 room;  // up to the next block
};

CUNEST_SHARED constexpr u64 slab_offset(u32 slab) { return u64(slab) << kSlabShift; }
CUNEST_SHARED constexpr u64 entry_offset(u32 slab) {
    return kArenaBytes + u64(slab) * sizeof(Slab);
}

// What a classed slab's `bits_at` and `sizes_at` count from.
CUNEST_SHARED constexpr u64 records_offset(u32 slab, u32 capacity) {
    return capacity > kInlineBlocks ? slab_offset(slab) : entry_offset(slab);
}

// The functions below read through a `Memory`, which has
//   template <class T> T load(u64 offset);   // u8 to u64, from the arena or its table
//   Geometry geometry(u32 size_class);
// They trust no record, and read only within the span that the table describes.

constexpr u64 kEntryLink = 4, kEntryOwner = 8, kEntryBytes = 16, kEntryLength = 24;

// How many of a classed slab's blocks its cursor has handed out.
template <class Memory>
CUNEST_SHARED u32 handed_out(Memory& memory, u64 owner, u32 slab, u32 size_class, u32 capacity) {
    constexpr u64 kCursorsAt = sizeof(Nest) - sizeof(u64) * kShards * kClasses;
    const u32 shard = memory.template load<u32>(entry_offset(slab) + kEntryLink) % kShards;
    const u64 at = slab_offset(nest_slab_of(owner)) + kCursorsAt;
    const Cursor cursor{memory.template load<u64>(at + 8 * (shard * kClasses + size_class))};
    const u64 before = u64(slab - cursor.first()) * capacity;
    if (before >= cursor.limit() || cursor.next() >= before + capacity) return capacity;
    return cursor.next() > before ? u32(cursor.next() - before) : 0;
}

template <class Memory>
CUNEST_SHARED Block find_classed(Memory& memory, u64 owner, u32 size_class, u64 offset) {
    const u32 slab = u32(offset >> kSlabShift);
    const Geometry g = memory.geometry(size_class);
    const u32 index = u32((offset & (kSlabBytes - 1)) * g.bytes_inverse >> 32);
    if (index >= handed_out(memory, owner, slab, size_class, g.capacity)) return {};
    const u64 records = records_offset(slab, g.capacity);
    const u32 bits = memory.template load<u32>(records + g.bits_at + index / 32 * 4);
    const u32 size = memory.template load<u16>(records + g.sizes_at + index * 2);
    return {bits >> (index % 32) & 1 ? Block::kFreed : Block::kLive,
            slab_offset(slab) + index * g.bytes, size < g.bytes ? size : g.bytes, g.bytes};
}

template <class Memory>
CUNEST_SHARED Block find_packed(Memory& memory, u32 head, u64 length, u64 used, u64 offset) {
    const u64 span = slab_offset(head);
    const u64 lowest = marks_bytes(length) / kGranule, end = used / kGranule;
    u64 first = (offset - span) / kGranule, last = first + 1;
    if (length > kMaxPackedSlabs || used > length * kSlabBytes) return {};
    if (first < lowest || first >= end) return {};
    u8 mark;
    while (!((mark = memory.template load<u8>(span + first)) & kMarkStart)) {
        if (first-- == lowest) return {};
    }
    // Eight marks at a time. The product has the number of the lowest start in its top byte.
    for (; last < end; last = (last | 7) + 1) {
        const u64 marks = memory.template load<u64>(span + last / 8 * 8) >> last % 8 * 8;
        if (const u64 starts = marks & 0x0101010101010101ull * kMarkStart) {
            last += (starts & (0 - starts)) / kMarkStart * 0x0001020304050607 >> 56;
            break;
        }
    }
    if (last > end) last = end;
    const u64 room = (last - first) * kGranule, slack = mark & kMarkSlack;
    return {mark & kMarkFreed ? Block::kFreed : Block::kLive, span + first * kGranule,
            slack < room ? room - slack : 0, room};
}

// `offset` must lie in a data slab that the nest of `owner` holds. An address in a spare slab is a
// freed block of unknown size.
template <class Memory>
CUNEST_SHARED Block find_block(Memory& memory, u64 owner, u64 offset) {
    const u32 slab = u32(offset >> kSlabShift);
    if (memory.template load<u64>(entry_offset(slab) + kEntryOwner) != owner) return {};
    u32 head = slab, kind = kind_of(memory.template load<u32>(entry_offset(slab)));
    if (kind == kSpare) return {Block::kFreed, offset, 0, 0};
    if (is_classed(kind)) return find_classed(memory, owner, kind - kFirstClass, offset);
    if (kind == kTail) {
        head = memory.template load<u32>(entry_offset(slab) + kEntryLink);
        if (head >= slab) return {};
        kind = kind_of(memory.template load<u32>(entry_offset(head)));
    }
    const u64 bytes = memory.template load<u64>(entry_offset(head) + kEntryBytes);
    const u64 length = memory.template load<u64>(entry_offset(head) + kEntryLength);
    if (slab - head >= length) return {};
    if (kind == kPacked) return find_packed(memory, head, length, bytes, offset);
    if (kind != kLarge) return {};
    return {Block::kLive, slab_offset(head), bytes, length * kSlabBytes};
}

}  // namespace cunest::heap
