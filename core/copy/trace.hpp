// Finds the blocks and pointers that a value reaches.
#pragma once

#include "reader.hpp"

namespace cunest::core {

// Only a union's live member is followed. A bad tag is an error for `kAll` and `kImage`.
enum class Reach {
    kOwned,  // the storage of containers, as a destructor would free it; bad pointers are skipped
    kAll,    // every block that the value leads to; bad pointers are skipped
    kLinks,  // the same, with each pointer that is good, and each span
    kImage,  // the same, with each loan and patch; a bad pointer is an error
};

struct Link {
    u64 from, to;
};

// A pointer at `from` into a borrowed array. A container keeps its capacity at `capacity_at`.
struct Loan {
    u64 from, to, size;
    u64 capacity_at, capacity;
};

// A word that an image has in place of the nest's. With these, a map's table has no index.
struct Patch {
    u64 address, word;
};

struct Trace {
    std::vector<Extent> blocks;  // each once
    std::vector<Link> links;
    std::vector<Loan> loans;
    std::vector<Patch> patches;
};

// From `count` values of that layout at `address`. Their own block is left out for `kOwned`.
Trace trace(const Layout& layout, Reader& reader, u64 address, u64 count, Reach reach);

// A struct, and the number of one of its fields.
using FieldOf = std::pair<const Layout*, size_t>;

// The bytes of the blocks that `Reach::kAll` finds. Each counts once, for the innermost field of a
// struct on the way to it, or for `FieldOf{}` if there is none.
std::map<FieldOf, u64> bytes_by_field(const Layout& layout, Reader& reader, u64 address);

}  // namespace cunest::core
