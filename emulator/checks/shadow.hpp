// One byte of state for each byte of watched memory.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "../executor/launch.hpp"

namespace cunest::cpu {

// New memory is filled with this. The compiler leaves some stores without a hook, and the C library
// has none, so a byte counts as unwritten only if its state says so and it still has this value.
constexpr unsigned char kPoison = 0xcb;

inline bool poisoned(Address p, std::size_t bytes) {
    const auto* data = reinterpret_cast<const unsigned char*>(p);
    return std::all_of(data, data + bytes, [](unsigned char byte) { return byte == kPoison; });
}

// Zeroed pages that cost nothing until they are touched, or null.
inline void* reserve_pages(std::size_t bytes) {
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? nullptr : start;
}

struct Extent {
    Address start = 0;
    std::size_t size = 0;

    Address end() const { return start + size; }
    bool holds(Address p) const { return p - start < size; }
    bool holds(Address p, std::size_t bytes) const { return holds(p) && bytes <= end() - p; }
    std::size_t distance(Address p) const {
        return p < start ? start - p : holds(p) ? 0 : p - end();
    }
};

// The low bit says that the byte may be used.
enum State : unsigned char { kClosed = 0, kUnwritten = 1, kWritten = 3 };

// `states` has 16 closed bytes past the end, so that a wide access needs one comparison.
struct Zone : Extent {
    unsigned char* states = nullptr;

    unsigned char* at(Address p) const { return states + (p - start); }
    void set(Extent range, State state) const { std::memset(at(range.start), state, range.size); }

    // The fast path of each hook, for `p` in this zone. False means "look closer".
    template <std::size_t kBytes, bool kWrite>
    bool passes(Address p) const {
        if constexpr (kBytes == 16) {
            return passes<8, kWrite>(p) && passes<8, kWrite>(p + 8);
        } else {
            constexpr Word kOnes = 0x0101010101010101 >> (64 - 8 * kBytes);
            constexpr Word kAllWritten = kOnes * kWritten;
            Word word = 0;
            std::memcpy(&word, at(p), kBytes);
            if (word == kAllWritten) return true;
            if (!kWrite || (word & kOnes) != kOnes) return false;
            std::memcpy(at(p), &kAllWritten, kBytes);
            return true;
        }
    }

    bool open(Address p, std::size_t bytes) const {
        return holds(p, bytes) && !std::memchr(at(p), kClosed, bytes);
    }

    // Only if every byte is, since a struct is copied with its padding.
    bool unwritten(Address p, std::size_t bytes) const {
        return !std::memchr(at(p), kWritten, bytes) && poisoned(p, bytes);
    }
};

enum class Use { kRead, kWrite, kCopyFrom };

}  // namespace cunest::cpu
