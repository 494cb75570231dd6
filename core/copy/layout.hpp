// How a type lies in memory, as far as copying it needs to know. The host works out every fact.
#pragma once

#include <cstring>
#include <functional>
#include <vector>

#include "core/error.hpp"

namespace cunest::core {

enum class Shape {
    kBytes,     // no pointers
    kRecord,    // fields
    kArray,     // `length` items in place
    kSequence,  // owns one block of items: a `NdArrayLayout` of `length` axes, or a `VectorLayout`
    kSegments,  // owns a chain of blocks, each with a `BagSegment` and items
    kMap,       // owns a `MapTable`, and such a chain of entries: records of a key and a value
    kPointer,   // leads to items that it does not own
    kUnion,     // one of `fields`, which the byte at `length` numbers
    kOpaque,    // cannot be copied. With a `length` it is a span, which starts with an address.
};

// How many items a pointer leads to.
enum class Count {
    kOne,
    kTerms,       // as many as fields beside it say
    kBlock,       // the rest of its block
    kTerminated,  // up to a NUL
};

// Fields of packed structs are not aligned.
template <class T>
T load(const char* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
}

template <class T>
void store(char* at, T value) {
    std::memcpy(at, &value, sizeof value);
}

constexpr u64 round_up(u64 value, u64 power_of_two) {
    return (value + power_of_two - 1) & ~(power_of_two - 1);
}

struct Layout {
    struct Field {
        const Layout* layout;
        u64 offset;
    };
    // An integer in the record that has the pointer.
    struct Factor {
        u64 offset, size;
        bool is_signed;
    };
    struct Term {
        i64 constant;
        std::vector<Factor> factors;
    };

    u32 number;  // among those of one walk
    Shape shape;
    Count count;
    u64 size, align, length;
    const Layout* item;
    bool terminated;   // its items are followed by a NUL
    bool may_borrow;   // its items may lie in another library's array
    bool flat;         // it holds no pointer and no tag
    bool counts;       // it reads fields of the record around it
    bool tracked;      // a record that is met only once, however many pointers lead to it
    bool recursive;    // a container whose items can lead to another such container
    bool has_none;     // a union whose tag 0 stands for no member
    bool is_struct;    // a record whose fields have names, unlike a tuple
    std::string text;  // a count as written; what has segments or a tag; why it cannot be copied
    std::vector<Field> fields;
    std::vector<Term> terms;

    bool is_pointer(Count kind) const { return shape == Shape::kPointer && count == kind; }

    // Where the items start in one of its blocks.
    u64 prefix() const {
        const bool is_chain = shape == Shape::kSegments || shape == Shape::kMap;
        return is_chain ? round_up(sizeof(detail::BagSegment), item->align) : 0;
    }

    // Which of `fields` the union at `at` holds, or -1. Throws `Error::kPointer` for a bad tag.
    int member_in(const char* at) const;

    // The sum of the terms in the record at `owner`. One that overflows is the largest i64.
    i64 count_in(const char* owner) const;
};

// A sequence's header: its items' address, a length for each axis, and its capacity.
struct Header {
    static constexpr u64 size(u64 axes) { return 8 * (axes + 2); }
    static constexpr u64 kShapeAt = offsetof(detail::VectorLayout<char>, size);
    static constexpr u64 capacity_at(u64 axes) { return kShapeAt + 8 * axes; }

    static void write(char* at, u64 items, const void* shape, u64 axes, u64 capacity) {
        store(at, items);
        for (u64 i = 0; i < 8 * axes; i += 8) {
            store(at + kShapeAt + i, load<u64>(static_cast<const char*>(shape) + i));
        }
        store(at + capacity_at(axes), capacity);
    }
};
static_assert(Header::size(1) == sizeof(detail::VectorLayout<char>));
static_assert(Header::size(3) == sizeof(detail::NdArrayLayout<char, 3>));

// The writer and the reader work in the caller's loop, and only now and then wait for the device.
// They do that through one of these, so that a caller can let go of a lock of its own meanwhile.
using Blocking = void (*)(const std::function<void()>& wait);
inline void just_wait(const std::function<void()>& wait) { wait(); }

}  // namespace cunest::core
