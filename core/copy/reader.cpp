#include "reader.hpp"

#include <limits>

namespace cunest::core {
namespace {

using std::to_string;

u64 room_after(const Items& items) { return items.block_size - (items.address - items.block); }

bool fits(u64 count, const Layout& item, u64 room) {
    u64 bytes;
    return !__builtin_mul_overflow(count, std::max<u64>(item.size, 1), &bytes) && bytes <= room;
}

[[noreturn]] void refuse_length(const std::string& what, const Layout& item, u64 room) {
    throw Error(Error::kPointer, what + ", but the memory there has room for " +
                                     to_string(room / std::max<u64>(item.size, 1)) + " elements");
}

// The largest u64 if the shape is not one that an array can have.
u64 elements_in(const char* shape, const Layout& layout) {
    u64 count = 1, bytes = layout.item->size;
    for (u64 axis = 0; axis < layout.length; ++axis) {
        const u64 extent = load<u64>(shape + 8 * axis);
        if (extent && (__builtin_mul_overflow(bytes, extent, &bytes) || i64(bytes) < 0)) return -1;
        count *= extent;
    }
    return count;
}

}  // namespace

int Layout::member_in(const char* at) const {
    const int tag = load<u8>(at + length);
    if (tag - has_none < int(fields.size())) return tag - has_none;
    throw Error(Error::kPointer, "the tag of " + text + " is " + to_string(tag) +
                                     ", and only 0 to " + to_string(fields.size() + has_none - 1) +
                                     " name a member; it was overwritten, or never constructed");
}

i64 Layout::count_in(const char* owner) const {
    constexpr i64 kTooMany = std::numeric_limits<i64>::max();
    i64 sum = 0;
    for (const Term& term : terms) {
        i64 product = term.constant;
        for (const auto [offset, size, is_signed] : term.factors) {
            u64 bits = 0;
            std::memcpy(&bits, owner + offset, size);
            const i64 value = is_signed ? i64(bits << (64 - 8 * size)) >> (64 - 8 * size) : bits;
            if (!is_signed && value < 0) return kTooMany;
            if (__builtin_mul_overflow(product, value, &product)) return kTooMany;
        }
        if (__builtin_add_overflow(sum, product, &sum)) return kTooMany;
    }
    return sum;
}

void Reader::refuse(u64 address, bool freed) {
    const u64 holder = nest.context.arena.holder(address);
    const char* reason =
        nest.device.in_program
            ? " points into another nest; launch the kernel that allocates it through this nest"
            : " points into another nest; launch the kernel that allocates it with owner= set to "
              "this nest";
    if (freed) {
        reason = " points to memory that has been freed";
    } else if (!in_arena(address)) {
        reason =
            " is not in any nest: it is a host pointer, memory from another allocator, or was "
            "never set";
    } else if (holder == owner) {
        reason = " is not in a live block with room for it";
    } else if (!holder) {
        reason = " points to memory that has been freed, or whose nest was closed";
    }
    throw Error(Error::kPointer, in_hex(address) + reason);
}

// The items have no block, and `block_size` is what is left of the array.
Items Reader::borrowed(u64 address) {
    if (loan_sizes_.empty()) {
        for (const auto [start, size] : nest.borrowed()) {
            loan_sizes_[start] = std::max(loan_sizes_[start], size);
        }
    }
    if (const auto whole = loan_sizes_.find(address); whole != loan_sizes_.end()) {
        return {address, 0, 0, whole->second};
    }
    u64 end = 0;
    for (const auto [start, size] : loan_sizes_) {
        if (start <= address) end = std::max(end, start + size);
    }
    if (end < address) refuse(address, false);
    return {address, 0, 0, end - address};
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

Items Reader::owned(const Layout& layout, u64 address, u64 count, u64 capacity) {
    if (!address) {
        if (count == 0 && capacity == 0) return {};
        throw Error(Error::kPointer, "a null pointer with a length of " + to_string(count) +
                                         " and a capacity of " + to_string(capacity));
    }
    const bool is_borrowed = capacity == 0 && layout.may_borrow;
    Items items = is_borrowed ? borrowed(address) : reach(address, false);
    if (!is_borrowed) {
        if (items.block != address) {
            throw Error(Error::kPointer, "the container's pointer is not the start of a block");
        }
        if (count > capacity) {
            throw Error(Error::kPointer, "the length is " + to_string(count) +
                                             ", but the capacity " + to_string(capacity));
        }
    }
    const u64 room = items.block_size - (layout.terminated && items.block_size > 0);
    if (!fits(std::max(count, capacity), *layout.item, room)) {
        refuse_length(is_borrowed ? "the length is " + to_string(count)
                                  : "the capacity is " + to_string(capacity),
                      *layout.item, room);
    }
    items.count = count;
    return items;
}

Items Reader::pointed(const Layout& layout, u64 address, const char* owner) {
    const Layout& item = *layout.item;
    if (layout.count == Count::kTerms && layout.count_in(owner) == 0) {
        // The last of several slices of one block may be empty, and so point just past it.
        const heap::Block last = find(address - 1);
        if (last.status == heap::Block::kLive && base + last.start + last.size == address) {
            return {address, 0, base + last.start, last.size};
        }
    }
    Items items = reach(address, layout.may_borrow);
    const u64 room = items.block ? room_after(items) : items.block_size;
    if (address & (item.align - 1)) {
        throw Error(Error::kPointer,
                    "the pointer is not aligned to " + to_string(item.align) + " bytes");
    }
    if (layout.count == Count::kOne) {
        if (item.size > room) {
            throw Error(Error::kPointer, "the object takes " + to_string(item.size) +
                                             " bytes, but its block has only " + to_string(room) +
                                             " left");
        }
        items.count = 1;
    } else if (layout.count == Count::kBlock) {
        items.count = room / std::max<u64>(item.size, 1);
    } else if (layout.count == Count::kTerms) {
        const i64 count = layout.count_in(owner);
        if (count < 0 || !fits(count, item, room)) {
            refuse_length("its count '" + layout.text + "' is " + to_string(count), item, room);
        }
        items.count = count;
    } else {
        char piece[256];
        for (u64 part = 0, text = 0; text == part; items.count += text) {
            part = std::min<u64>(sizeof piece, room - items.count);
            if (part == 0)
                throw Error(Error::kPointer, "the C string has no NUL before its block ends");
            copy(piece, address + items.count, part);
            text = strnlen(piece, part);
        }
    }
    return items;
}

Items Reader::items(const Layout& layout, const char* at, const char* owner) {
    const u64 address = core::load<u64>(at);
    if (layout.shape == Shape::kSequence) {
        const char* shape = at + Header::kShapeAt;
        const u64 count = layout.length == 1 ? core::load<u64>(shape) : elements_in(shape, layout);
        if (count == u64(-1) && layout.length > 1) {
            throw Error(Error::kPointer, "the array's shape is impossibly large");
        }
        const u64 capacity = core::load<u64>(at + Header::capacity_at(layout.length));
        return owned(layout, address, count, capacity);
    }
    return address ? pointed(layout, address, owner) : Items{};
}

std::vector<Items> Reader::segments(const Layout& layout, const char* at) {
    std::vector<Items> found;
    u64 newer_before = 0;
    for (u64 address = core::load<u64>(at); address;) {
        const Items block = reach(address, false);
        if (block.block != address || block.block_size < layout.prefix()) {
            throw Error(Error::kPointer,
                        "the " + layout.text + "'s pointer does not lead to one of its segments");
        }
        detail::BagSegment segment;
        copy(reinterpret_cast<char*>(&segment), address, sizeof segment);
        const u64 room = block.block_size - layout.prefix();
        if (!fits(segment.capacity, *layout.item, room)) {
            refuse_length("the capacity is " + to_string(segment.capacity), *layout.item, room);
        }
        // `before` falls at each step, so the chain cannot loop.
        const bool follows = found.empty() || (segment.before < newer_before &&
                                               segment.before + segment.capacity == newer_before);
        if (!follows || (!segment.older && segment.before)) {
            throw Error(Error::kPointer,
                        "the lengths of the " + layout.text + "'s segments do not add up");
        }
        const u64 count =
            found.empty() ? std::min(segment.count, segment.capacity) : segment.capacity;
        found.push_back({address + layout.prefix(), count, address, block.block_size});
        newer_before = segment.before;
        address = reinterpret_cast<u64>(segment.older);
    }
    std::reverse(found.begin(), found.end());
    return found;
}

}  // namespace cunest::core
