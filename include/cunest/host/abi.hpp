// What host.cuh asks of the core. The walks over a value are compiled once, there, and learn of the
// program's types only through `Type` and `Link`.
#pragma once

#include <string>

#include "../layouts.hpp"
#include "errors.hpp"

#pragma GCC visibility push(default)
namespace cunest {

struct nest_stats {
    unsigned long long live_blocks, live_bytes, reserved_bytes, failed_allocations;
};

namespace program {

using detail::i64;
using detail::u64;

class Walk;

struct Type {
    u64 size, align;
    // Gives `walk` each pointer of the object, and checks each tag. Null for a type with neither.
    void (*fields)(void* object, Walk& walk);
    bool is_floating;  // so no count depends on it
};

// One pointer that `cunest_fields` has visited.
struct Link {
    enum Extent {
        kCount,       // it leads to `count` items
        kText,        // up to and with a NUL
        kWholeBlock,  // the rest of its block
        kStorage,     // a container's: `count` items that start a block
        kEntries,     // a map's or a set's: it leads to a `HostMap`, or on a device to a table
    };

    void* field;
    const Type* item;
    i64 count;
    Extent extent;
    bool to_const;
    const char* file;  // of the visit; null for a container
    int line;

    // An element of an array of pointers, which is one object unless some visit says otherwise.
    bool is_implied() const { return !line && extent < kStorage; }
};

// The tag of an optional or a variant that has been visited.
struct Tag {
    const unsigned char* field;
    const char* file;  // of the visit; null for a root or an element
    int line;
};

// Throws `pointer_error`, for a tag that numbers none of so many members.
[[noreturn]] void refuse_tag(const Tag& tag, u64 members);

class Walk {
public:
    // Afterwards the pointer may be followed, as in `visit(s.rows[i], s.lengths[i])`.
    virtual void follow(const Link& link) = 0;
    // After the pointers of a union's live member, if it has any.
    virtual void followed_under(const Tag&) {}

protected:
    ~Walk() = default;
};

// The root of a nest, on either side.
struct Items {
    void* address;
    u64 count;
    const Type* type;
};

struct Addresses {
    const void* const* first;
    u64 count;
};

// Host memory that holds a copy of a nest.
class Copy {
public:
    virtual ~Copy() = default;

    // For a container's items, which go to `target`. `finish` makes the pointers into them follow.
    virtual void move(const void* items, u64 count, const Type& type, void* target) = 0;
    virtual void finish() = 0;
    // For items that are read where they are. A large array may have no contents until then.
    virtual void fill(const void* items, u64 count, const Type& type) = 0;
    // The live entries of a map or a set in the copy, in order, by the pointer that it holds.
    virtual Addresses entries_of(const void* table, const Type& entry) = 0;

    void* root = nullptr;
};

// Stands for a host's map or set while it is copied. It owns what it returns.
class HostMap {
public:
    // The values of the keys that both sides have, in the same order.
    struct Kept {
        Items host, device;
    };

    virtual ~HostMap() = default;

    // For an upload.
    virtual Items entries() = 0;
    // For `copy_to`. It prepares the inserts and erases, and does not change the host's map.
    virtual Kept& match(const void* table, Copy& copy) = 0;
};

// Throws `data_error` if two of a host's keys have the same bytes.
void require_distinct(const std::string* keys, u64 count);
// Throws for two keys of a device that the host finds equal. If it compares them exactly as the
// device does, they were overwritten.
[[noreturn]] void refuse_equal_keys(bool is_exact);

// How a `Copy` is used.
enum class Use {
    kKeep,         // where it is
    kMoveSome,     // its containers' items are moved out, and the rest is kept
    kMoveAll,      // it has nothing but containers, and is dropped once their items are out
    kCopyToValue,  // the core's own
};

struct Shape {
    unsigned grid[3], block[3];
    u64 shared, stream;
};

// Any method but the destructor throws the errors of errors.hpp.
class Nest {
public:
    // A deep copy of `host` on the current device. With no address, the items are zeros.
    static Nest* open(const Items& host);
    virtual ~Nest() = default;

    virtual void launch(const void* kernel, const Shape& shape, void** arguments) = 0;
    // The caller deletes the result.
    virtual Copy* download(Use use) = 0;
    virtual void copy_to(const Items& host) = 0;
    virtual nest_stats stats() = 0;
    virtual void reserve(u64 bytes) = 0;

    Items root{};
};

nest_stats process_heap_stats();

}  // namespace program
}  // namespace cunest
#pragma GCC visibility pop
