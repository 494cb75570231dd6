// Frees the containers in one element, to any depth, with no recursion and no memory of its own.
//
// A table says where each type has its containers. On its way into one, the walk writes the way
// back over that container's header, which nobody needs any more.
#pragma once

#include "items.cuh"

namespace cunest::lists {

enum Kind : u32 { kEnd, kSequence, kBag, kMap, kMember };

constexpr u32 kPlain = ~0u;

// One container in a type. A type's parts are adjacent, and the list's own element comes first.
// They are followed by a kEnd, whose `items` and `item_bytes` describe that type itself.
//
// A kMember goes before the parts of a union's member. They count only if the tag at its `offset`
// is its `detail`, and its `items` is how many they are.
struct Part {
    Kind kind;
    u32 offset;
    u32 detail;  // kSequence: where its header has the capacity. Else its items' alignment.
    u32 items;   // the first part of its items' type, or kPlain if they own nothing
    u32 item_bytes;
};

static __device__ const Part kParts[] = {CUNEST_PARTS};
constexpr u32 kPartCount = sizeof kParts / sizeof(Part);
constexpr bool kOwnsMemory = kPartCount > 1;

// A container in a packed struct need not be aligned.
__device__ inline u64 word_at(const char* at) {
    if (u64(at) % 8 == 0) return *reinterpret_cast<const u64*>(at);
    u64 word = 0;
    for (u32 i = 0; i < 8; ++i) word |= u64(u8(at[i])) << 8 * i;
    return word;
}

__device__ inline void set_word(char* at, u64 word) {
    if (u64(at) % 8 == 0) return void(*reinterpret_cast<u64*>(at) = word);
    for (u32 i = 0; i < 8; ++i) at[i] = char(word >> 8 * i);
}

__device__ inline char* pointer_at(const char* at) { return reinterpret_cast<char*>(word_at(at)); }

// ---- Each kind of container has a case in these three -------------------------------------------

struct Taken {
    char* items;  // null if there is no block to free
    u64 count;
    char* room;  // three words that the walk may overwrite
};

// The next block of the container at `slot`.
__device__ inline Taken take_block(const Part& part, char* slot) {
    if (part.kind == kSequence) {
        const bool owned = word_at(slot + part.detail) != 0;
        return {owned ? pointer_at(slot) : nullptr, word_at(slot + 8), slot};
    }
    // Without its tables a map is a bag, whose pointer is made odd to say so.
    u64 word = word_at(slot);
    if (part.kind == kMap && word != 0 && word % 2 == 0) {
        auto* table = reinterpret_cast<detail::MapTable*>(word);
        word = u64(table->newest);
        table->newest->count = detail::filled(table);
        detail::release_tables(table);
    }
    auto* segment = reinterpret_cast<BagSegment*>(word & ~1ull);
    if (segment == nullptr) return {};
    set_word(slot, u64(segment->older) | 1);
    return {items_of(segment, part.detail), filled(segment), reinterpret_cast<char*>(segment)};
}

__device__ inline char* block_around(const Part& part, char* items) {
    return part.kind != kSequence ? items - round_up(sizeof(BagSegment), part.detail) : items;
}

__device__ inline bool has_many_blocks(const Part& part) { return part.kind != kSequence; }

// -------------------------------------------------------------------------------------------------

// Items are visited from the last to the first, so that the walk ends where their block starts.
__device__ __attribute__((noinline)) inline void dispose(char* item) {
    char* way_back = nullptr;
    u64 earlier = 0;  // items before this one
    for (u32 at = 0;;) {
        Part part = kParts[at];
        if (part.kind == kMember) {
            at += u8(item[part.offset]) == part.detail ? 1 : 1 + part.items;
            continue;
        }
        char* finished;
        if (part.kind != kEnd) {
            const Taken taken = take_block(part, item + part.offset);
            if (taken.items == nullptr) {
                ++at;
                continue;
            }
            if (part.items != kPlain && taken.count != 0) {
                set_word(taken.room, u64(way_back));
                set_word(taken.room + 8, u64(item));
                set_word(taken.room + 16, earlier * kPartCount + at);
                way_back = taken.room;
                earlier = taken.count - 1;
                item = taken.items + earlier * part.item_bytes;
                at = part.items;
                continue;
            }
            finished = taken.items;
        } else if (earlier != 0) {
            --earlier;
            item -= part.item_bytes;
            at = part.items;
            continue;
        } else if (way_back != nullptr) {
            finished = item;
            const u64 position = word_at(way_back + 16);
            item = pointer_at(way_back + 8);
            way_back = pointer_at(way_back);
            earlier = position / kPartCount;
            at = u32(position % kPartCount);
            part = kParts[at];
        } else {
            return;
        }
        detail::release_block(block_around(part, finished));
        if (!has_many_blocks(part)) ++at;
    }
}

}  // namespace cunest::lists
