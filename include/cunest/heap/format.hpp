// The heap's format in memory, and its invariants. Kernels, the growth thread and the host's pack
// and unpack loops share this file.
//
// A device has one arena: a reserved address range cut into slabs, followed by a table with one
// `Slab` for each. The host decides which nest holds a slab, and takes one back only while that
// nest is idle. Kernels decide what a nest's slabs are used for.
//
// While no kernel runs, each slab that a nest holds is exactly one of:
//   - spare: its bit is set in the nest's spare set;
//   - classed: equal blocks of one size class;
//   - part of a packed span: uploaded blocks of any sizes, end to end;
//   - part of a large span: one block;
//   - a control slab: the `Nest` itself, or a `Page` of its sets.
#pragma once

#include "../layouts.hpp"

namespace cunest::heap {

using detail::u16;
using detail::u32;
using detail::u64;
using detail::u8;

constexpr u32 kGranule = 16;
constexpr u32 kSlabShift = 16;
constexpr u32 kSlabBytes = 1u << kSlabShift;
constexpr u32 kSlabBits = 22;
constexpr u32 kSlabs = 1u << kSlabBits;
constexpr u64 kArenaBytes = u64(kSlabs) << kSlabShift;

// Control slabs lie at the top of the arena, so that they never split a run of data slabs.
constexpr u32 kControlSlabs = 1u << 16;
constexpr u32 kFirstControlSlab = kSlabs - kControlSlabs;

// ---- Size classes -------------------------------------------------------------------------------

constexpr u32 kClasses = 36;
constexpr u32 kLargestClassed = 32768;

// Steps of 16 up to 128, four classes for each doubling up to 8192, then 5, 4, 3 and 2 to a slab.
CUNEST_SHARED constexpr u32 class_bytes(u32 c) {
    if (c < 8) return (c + 1) * kGranule;
    if (c < 32) return (5 + c % 4) << (c / 4 + 3);
    return kSlabBytes / (37 - c) / kGranule * kGranule;
}

// A slab with no more blocks than this keeps their records in its `Slab`.
constexpr u32 kInlineBlocks = 32;

// A classed slab's blocks start at its first byte, so a power of two is aligned to itself. Each has
// two records: a u16 with the size that was asked for, and a bit that is set once it is freed.
struct alignas(16) Geometry {
    u32 bytes_inverse;     // ceil(2^32 / bytes): an exact divisor for any offset in a slab
    u32 capacity_inverse;  // the same for `capacity` and any ticket
    u16 bytes;
    u16 capacity;
    u16 bits_at;  // offsets of the records: in the slab, or in its `Slab` if they are inline
    u16 sizes_at;
};

CUNEST_SHARED constexpr u32 bitmap_bytes(u32 blocks) { return (blocks + 127) / 128 * 16; }

CUNEST_SHARED constexpr Geometry geometry_of(u32 c) {
    const u32 bytes = class_bytes(c);
    u32 capacity = kSlabBytes / bytes, bits_at = 32, sizes_at = 64;
    if (capacity > kInlineBlocks) {
        capacity = kSlabBytes * 8 / (bytes * 8 + 17);
        while (capacity * (bytes + 2) + bitmap_bytes(capacity) > kSlabBytes) --capacity;
        bits_at = capacity * bytes;
        sizes_at = bits_at + bitmap_bytes(capacity);
    }
    return {0xffffffffu / bytes + 1,
            0xffffffffu / capacity + 1,
            u16(bytes),
            u16(capacity),
            u16(bits_at),
            u16(sizes_at)};
}

struct Geometries {
    Geometry of[kClasses];
};

CUNEST_SHARED constexpr Geometries all_geometries() {
    Geometries all{};
    for (u32 c = 0; c < kClasses; ++c) all.of[c] = geometry_of(c);
    return all;
}

// ---- The slab table -----------------------------------------------------------------------------

// A classed slab's kind is kFirstClass plus its class.
enum Kind : u32 { kSpare = 0, kFirstClass = 1, kPacked = 64, kLarge = 65, kTail = 66 };

// An entry is valid only if `owner` is that of the nest that holds the slab. The table is never
// cleared: a growing heap cannot write device memory from the host, and closing must cost nothing.
struct alignas(128) Slab {
    // The kind in the top byte and a count below it, in one word so that they change together.
    // Classed: blocks whose freed bit is set and that nobody has reserved. Packed: live blocks.
    u32 state;
    u32 link;    // classed: the shard whose cursor it came through. Tail: its span's first slab.
    u64 owner;   // the slab of the `Nest` in the low kSlabBits, and a random tag above them
    u64 bytes;   // large: the size asked for. Packed: the offset at which the last block ends.
    u64 length;  // large, packed: slabs in the span
    u32 inline_bits[8];
    u16 inline_sizes[kInlineBlocks];
};
static_assert(sizeof(Slab) == 128, "geometry_of relies on these offsets");

CUNEST_SHARED constexpr u32 make_state(u32 kind, u32 count) { return kind << 24 | count; }
CUNEST_SHARED constexpr u32 kind_of(u32 state) { return state >> 24; }
CUNEST_SHARED constexpr u32 count_of(u32 state) { return state & 0xffffff; }
CUNEST_SHARED constexpr bool is_classed(u32 kind) { return kind - kFirstClass < kClasses; }
CUNEST_SHARED constexpr u32 nest_slab_of(u64 owner) { return u32(owner) & (kSlabs - 1); }

// ---- Packed spans -------------------------------------------------------------------------------
//
// A packed span starts with one mark for each of its granules, and its blocks follow the marks. A
// block's first granule has kMarkStart and the unused bytes at its end (0 to 16); its other marks
// are 0. It ends at the next kMarkStart, or at `Slab::bytes`, a multiple of the granule. Marks past
// that offset mean nothing. A gap is a block that was born freed. Only the host writes packed
// spans, and one becomes spare when its last block is freed.

constexpr u32 kMaxPackedSlabs = 16;
constexpr u32 kLargestPacked = 256 * 1024;
constexpr u8 kMarkStart = 0x80;
constexpr u8 kMarkFreed = 0x40;
constexpr u8 kMarkSlack = 0x1f;

CUNEST_SHARED constexpr u64 marks_bytes(u64 slabs) { return slabs * (kSlabBytes / kGranule); }

// ---- Cursors ------------------------------------------------------------------------------------
//
// A cursor hands out the blocks of a run of new slabs of one class, in order. One atomic add takes
// tickets and says which run they are for. Tickets from `next` up to `limit` are blocks that are
// neither live nor marked as freed.

constexpr u32 kShardBits = 7;
constexpr u32 kShards = 1u << kShardBits;

struct Cursor {
    // From the low end: first slab (22 bits), flags (3), limit (15), next (24). `next` is on top so
    // that it can wrap in a closed cursor.
    u64 word;

    static constexpr u64 kClosed = 1ull << 22;  // no run, and no ticket elects a refiller
    static constexpr u64 kDry = 1ull << 23;     // closed for want of spare slabs: take freed blocks
    static constexpr u64 kPreferGrowth = 1ull << 24;  // dry, but grow rather than take freed blocks
    static constexpr u32 kLimitShift = 25;
    static constexpr u32 kNextShift = 40;

    CUNEST_SHARED u32 first() const { return u32(word) & (kSlabs - 1); }
    CUNEST_SHARED u32 limit() const { return u32(word >> kLimitShift) & 0x7fff; }
    CUNEST_SHARED u32 next() const { return u32(word >> kNextShift); }
};

// ---- A nest's sets of slabs ---------------------------------------------------------------------
//
// Set c holds the slabs of class c that have freed blocks, and may hold stale members. The spare
// set is exact. Each is a bitmap of three levels: 64 slabs to a chunk, 64 chunks to a zone. An
// upper bit is set whenever a bit below it is, and may stay set afterwards.

constexpr u32 kSpareSet = kClasses;
constexpr u32 kSets = kClasses + 1;
constexpr u32 kZoneShift = 12;
constexpr u32 kZones = kSlabs >> kZoneShift;

struct alignas(16) Page {
    u64 slabs[kSets][64];
    u64 chunks[kSets + 1];
};

// Lists are told apart by the size of their elements: see detail/block_sizes.cuh.
constexpr u32 kListKinds = 16;

// How far a launch has come, since its blocks start roughly in order. Only heuristics read it.
struct Progress {
    u64 word;  // a block's rank, above the blocks in the grid. 0 if it is not told.

    CUNEST_SHARED u32 block() const { return u32(word >> 32); }
    CUNEST_SHARED u32 blocks() const { return u32(word); }
};

// All zero in a new nest, but for `owner` and the members that the host writes with it.
struct Nest {
    Page home_page;  // for the first zone in which the nest got a slab
    u64 failed_allocations;
    u64 refusal;  // `Mailroom::generation` above the fewest slabs that the host refused in it
    u64 stocked[kShards / 64];  // shards that were refilled since they were last swept
    u32 moving;                 // threads that are carrying slabs to or from a cursor
    u32 lock;                // on the mailbox; odd while held. It counts, so a missed turn shows.
    u32 no_optional_growth;  // the host has refused to grow it merely for speed
    u32 growing_launch;      // the last launch that made it grow, or whose blocks were short-lived
    u32 saves_spares;        // it has grown for a large block, or far: see `reuses_first`
    u32 raising;             // a lock on its `Raised`
    u64 owner;               // the host writes this and the next four
    u32 zone_words;          // how many words of each of `zones` are in use
    u32 held;                // about how many slabs it has. Only heuristics read it.
    u32 limited;             // it has a limit, so lists get no capacity in advance
    u32 pages[kZones];       // the control slab with each zone's `Page`, or 0
    u64 zones[kSets][kZones / 64];
    u64 list_samples[kListKinds];  // any values are valid
    alignas(32) u64 progress;      // of the launch that last took slabs
    alignas(32) u64 cursors[kShards][kClasses];
};
static_assert(sizeof(Nest) <= kSlabBytes, "a nest's state takes one slab");

// ---- Pinned memory, through which kernels talk to the host --------------------------------------

// New slabs for a nest. Each zone that they touch and that has no page gets one, in rising order:
// the home page first if `use_home_page`, then control slabs from `first_page` on.
struct alignas(16) Grant {
    u32 first;
    u32 count;  // 0 is a refusal
    u32 first_page;
    u32 use_home_page;
};

struct alignas(64) Mailbox {
    Grant grant;
    u32 asked;      // written by the kernel, after `wanted`
    u32 answered;   // written by the host, after `grant`
    u32 installed;  // written by the kernel
    u32 wanted;     // the fewest adjacent slabs that will do; 0 if more would only be faster
    u64 failed_bytes;
    u32 failed;     // an allocation failed since the host last looked
    u32 timed_out;  // and the host had not answered in time
    u32 raised;     // a Python kernel that it owned has failed since the host last looked
    u64 progress;   // the nest's, written with `wanted`
};

enum FaultKind : u32 {
    kNoFault,
    kDoubleFree,    // a: the pointer
    kInvalidFree,   // a: the pointer
    kFailedNew,     // a: the size
    kOutOfBounds,   // a: the index, b: the size
    kBorrowedGrew,  // a: the size asked for, b: the fixed size
    kOverwritten,   // a: the slab whose records make no sense
    kNoValue,       // of an optional, or behind a variant's null pointer
    kWrongMember,   // a: the variant's member that was asked for, b: its live one
    kFailedInsert,  // in a map's operator[]
    kNoKey,
    kBadTag,  // a: a variant's tag, b: how many members it has
};

struct Fault {
    u64 a, b;
    u32 thread[3], block[3];
    u32 kind;
};

// The first exception of a Python kernel. Nests share these, so another's may have replaced it.
struct Raised {
    u64 owner;
    u32 line, thread[3], block[3];
    char kind[64], file[512], text[412];  // each ends with a NUL
};

constexpr u32 kRaisedRecords = 64;
// A bell is a flag that a kernel sets with its request, so the host need not scan every mailbox.
constexpr u32 kMailboxesPerBell = 64;

struct Mailroom {
    u32 generation;  // changes whenever a refused request might now succeed
    u32 patience;    // how many milliseconds a kernel waits for an answer
    Fault fault;
    u64 foreign_free;  // the last address outside the arena that a program's kernel gave to `free`
    u32 ever_raised;
    Raised raised[kRaisedRecords];  // by the slab of the `Nest`
    alignas(64) u8 bells[kControlSlabs / kMailboxesPerBell];
    Mailbox boxes[kControlSlabs];  // by the slab of the `Nest`, from kFirstControlSlab
};

// ---- In each module -----------------------------------------------------------------------------

// `cunest_context`. The host writes it once, before the first launch.
struct ModuleContext {
    char* arena;
    Mailroom* mailroom;
    u32 default_owner;  // the slab of the `Nest` for a launch that names none
    u32 slots;          // a program's files share their `cunest_owners`, which start this slab
};

// `cunest_owners`. The one thing that a launch can tell every function of a kernel without a
// parameter is the size of its dynamic shared memory. So a launch with `bytes` of it has the owner
// in slot `bytes % kOwnerSlots`, if that slot was written for exactly that size.
constexpr u32 kOwnerSlots = 128;

CUNEST_SHARED constexpr u32 size_tag(u32 bytes) { return bytes / kOwnerSlots + 1; }
CUNEST_SHARED constexpr u32 make_slot(u32 bytes, u32 nest) {
    return size_tag(bytes) * kControlSlabs + (nest - kFirstControlSlab);
}
CUNEST_SHARED constexpr u32 owner_in(u32 slot, u32 bytes, u32 default_owner) {
    const bool named = slot / kControlSlabs == size_tag(bytes);
    return named ? kFirstControlSlab + slot % kControlSlabs : default_owner;
}

}  // namespace cunest::heap
