#include "reader.hpp"

#include <nanobind/stl/string.h>

namespace cunest::transfer {
namespace {

using std::to_string;

u64 room_after(const Items& items) { return items.block_size - (items.address - items.block); }

bool fits(u64 count, const Node& item, u64 room) {
    u64 bytes;
    return !__builtin_mul_overflow(count, std::max<u64>(item.size, 1), &bytes) && bytes <= room;
}

[[noreturn]] void refuse_length(const std::string& what, const Node& item, u64 room) {
    fail("PointerError", what + ", but the memory there has room for " +
                             to_string(room / std::max<u64>(item.size, 1)) + " elements");
}

// The largest u64 if the shape is not one that an array can have.
u64 elements_in(const char* shape, const Node& node) {
    u64 count = 1, bytes = node.item->size;
    for (u64 axis = 0; axis < node.length; ++axis) {
        const u64 extent = load<u64>(shape + 8 * axis);
        if (extent && (__builtin_mul_overflow(bytes, extent, &bytes) || i64(bytes) < 0)) return -1;
        count *= extent;
    }
    return count;
}

}  // namespace

void Reader::refuse(u64 address, bool freed) {
    fail("PointerError", nb::cast<std::string>(source.attr("explain")(address, freed)));
}

// The items have no block, and `block_size` is what is left of the array.
Items Reader::borrowed(u64 address) {
    const i64 room = nb::cast<i64>(source.attr("borrowed_room")(address));
    if (room < 0) refuse(address, false);
    return {address, 0, 0, u64(room)};
}

Items Reader::reach(u64 address, bool may_be_borrowed) {
    const heap::Block block = find(address);
    if (block.status == heap::Block::kFreed) refuse(address, true);
    if (block.status == heap::Block::kNone) {
        if (may_be_borrowed) return borrowed(address);
        refuse(address, false);
    }
    if (address - base - block.start > block.size) refuse(address, false);
    return {address, 0, base + block.start, block.size};
}

Items Reader::owned(const Node& node, u64 address, u64 count, u64 capacity) {
    if (!address) {
        if (count == 0 && capacity == 0) return {};
        fail("PointerError", "a null pointer with a length of " + to_string(count) +
                                 " and a capacity of " + to_string(capacity));
    }
    const bool is_borrowed = capacity == 0 && node.item->kind == Kind::kScalar;
    Items items = is_borrowed ? borrowed(address) : reach(address, false);
    if (!is_borrowed) {
        if (items.block != address) {
            fail("PointerError", "the container's pointer is not the start of a block");
        }
        if (count > capacity) {
            fail("PointerError",
                 "the length is " + to_string(count) + ", but the capacity " + to_string(capacity));
        }
    }
    const u64 room = items.block_size - (node.kind == Kind::kString && items.block_size > 0);
    if (!fits(std::max(count, capacity), *node.item, room)) {
        refuse_length(is_borrowed ? "the length is " + to_string(count)
                                  : "the capacity is " + to_string(capacity),
                      *node.item, room);
    }
    items.count = count;
    return items;
}

Items Reader::pointed(const Node& node, u64 address, const char* owner) {
    const Node& item = *node.item;
    if (node.kind == Kind::kCounted && node.count_in(owner) == 0) {
        // The last of several slices of one block may be empty, and so point just past it.
        const heap::Block last = find(address - 1);
        if (last.status == heap::Block::kLive && base + last.start + last.size == address) {
            return {address, 0, base + last.start, last.size};
        }
    }
    Items items = reach(address, item.kind == Kind::kScalar);
    const u64 room = items.block ? room_after(items) : items.block_size;
    if (address & (item.align - 1)) {
        fail("PointerError", "the pointer is not aligned to " + to_string(item.align) + " bytes");
    }
    if (node.kind == Kind::kOne) {
        if (item.size > room) {
            fail("PointerError", "the object takes " + to_string(item.size) +
                                     " bytes, but its block has only " + to_string(room) + " left");
        }
        items.count = 1;
    } else if (node.kind == Kind::kBlock) {
        items.count = room / std::max<u64>(item.size, 1);
    } else if (node.kind == Kind::kCounted) {
        const i64 count = node.count_in(owner);
        if (count < 0 || !fits(count, item, room)) {
            refuse_length("its count '" + node.text + "' is " + to_string(count), item, room);
        }
        items.count = count;
    } else {
        char piece[256];
        for (u64 part = 0, text = 0; text == part; items.count += text) {
            part = std::min<u64>(sizeof piece, room - items.count);
            if (part == 0) fail("PointerError", "the C string has no NUL before its block ends");
            copy(piece, address + items.count, part);
            text = strnlen(piece, part);
        }
    }
    return items;
}

Items Reader::items(const Node& node, const char* at, const char* owner) {
    const u64 address = transfer::load<u64>(at);
    if (node.kind == Kind::kVector || node.kind == Kind::kString) {
        return owned(node, address, transfer::load<u64>(at + 8), transfer::load<u64>(at + 16));
    }
    if (node.kind == Kind::kNdArray) {
        const u64 count = elements_in(at + 8, node);
        if (count == u64(-1)) fail("PointerError", "the array's shape is impossibly large");
        return owned(node, address, count, transfer::load<u64>(at + 8 + 8 * node.length));
    }
    return address ? pointed(node, address, owner) : Items{};
}

std::vector<Items> Reader::segments(const Node& node, const char* at) {
    std::vector<Items> found;
    u64 newer_before = 0;
    for (u64 address = transfer::load<u64>(at); address;) {
        const Items block = reach(address, false);
        if (block.block != address || block.block_size < node.prefix()) {
            fail("PointerError", "the bag's pointer does not lead to one of its segments");
        }
        detail::BagSegment segment;
        copy(reinterpret_cast<char*>(&segment), address, sizeof segment);
        const u64 room = block.block_size - node.prefix();
        if (!fits(segment.capacity, *node.item, room)) {
            refuse_length("the capacity is " + to_string(segment.capacity), *node.item, room);
        }
        // `before` falls at each step, so the chain cannot loop.
        const bool follows = found.empty() || (segment.before < newer_before &&
                                               segment.before + segment.capacity == newer_before);
        if (!follows || (!segment.older && segment.before)) {
            fail("PointerError", "the lengths of the bag's segments do not add up");
        }
        const u64 count =
            found.empty() ? std::min(segment.count, segment.capacity) : segment.capacity;
        found.push_back({address + node.prefix(), count, address, block.block_size});
        newer_before = segment.before;
        address = reinterpret_cast<u64>(segment.older);
    }
    std::reverse(found.begin(), found.end());
    return found;
}

}  // namespace cunest::transfer
