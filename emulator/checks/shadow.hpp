// Shadow memory: one byte of state for each byte of checked memory.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "../executor/launch.hpp"

namespace cunest::cpu {

// Zeroed pages that cost nothing until they are touched, or null.
inline unsigned char* reserve_pages(std::size_t bytes) {
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? nullptr : static_cast<unsigned char*>(start);
}

inline bool is_mapped(Address p) {
    return msync(reinterpret_cast<void*>(p & -Address(getpagesize())), 1, MS_ASYNC) == 0;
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

// Bit 0 says that the byte may be used, and bit 1 that nothing has written it.
enum State : unsigned char { kClosed = 0, kWritten = 1, kUnwritten = 3 };

// New memory is filled with this. The compiler leaves some stores without a hook, and the C library
// has none, so a byte counts as unwritten only if its state says so and it still has this value.
constexpr unsigned char kPoison = 0xcb;

struct Shadow : Extent {
    // With 16 closed bytes past the end, so that a wide access needs one comparison.
    unsigned char* states = nullptr;
    // Where stores without a hook are common, a whole unit of this many bytes must be poison.
    std::size_t poison_unit = 1;

    unsigned char* at(Address p) const { return states + (p - start); }
    void set(Extent range, State state) const { std::memset(at(range.start), state, range.size); }

    void poison(Extent range) const {
        set(range, kUnwritten);
        std::memset(reinterpret_cast<void*>(range.start), kPoison, range.size);
    }

    bool open(Address p, std::size_t bytes) const {
        return holds(p, bytes) && !std::memchr(at(p), kClosed, bytes);
    }

    // Only if every byte is, since a struct is copied with its padding.
    bool unwritten(Address p, std::size_t bytes) const {
        const auto* first = reinterpret_cast<const unsigned char*>(p & -poison_unit);
        const auto* last =
            reinterpret_cast<const unsigned char*>((p + bytes + poison_unit - 1) & -poison_unit);
        return std::all_of(at(p), at(p + bytes), [](auto state) { return state == kUnwritten; }) &&
               std::all_of(first, last, [](auto byte) { return byte == kPoison; });
    }

    // The fast path for `p` in this extent: false if the access needs the rules. It records a
    // write.
    template <std::size_t kBytes, bool kWrite>
    bool passes(Address p) const {
        if constexpr (kBytes == 16) {
            return passes<8, kWrite>(p) && passes<8, kWrite>(p + 8);
        } else {
            constexpr Word kAllWritten = 0x0101010101010101 >> (64 - 8 * kBytes);
            Word word = 0;
            std::memcpy(&word, at(p), kBytes);
            if (word == kAllWritten) return true;
            if (!kWrite || (word & kAllWritten) != kAllWritten) return false;
            std::memcpy(at(p), &kAllWritten, kBytes);
            return true;
        }
    }
};

// CUDA's four kinds of allocation come first. A nest's blocks are in kHeap.
// clang-format off
enum class Space {
    kDevice, kHeap, kManaged, kPinned, kShared, kDynamicShared, kVariable, kLocal, kHost, kHostStack,
    kNone
};
// clang-format on

// A block or a variable: what an access is meant for.
struct Object : Extent {
    Space space = Space::kNone;
    const char* symbol = nullptr;    // of a variable
    const Shadow* shadow = nullptr;  // null if writes are not tracked
    bool freed = false;
};

}  // namespace cunest::cpu
