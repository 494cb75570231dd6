// Checks each pointer and length of a nest before the host follows it.
#pragma once

#include <vector>

#include "core/nvtx.hpp"
#include "mirror.hpp"

namespace cunest::core {

// Items that lie wholly in one live block of the nest, or in an array that it has borrowed.
struct Items {
    u64 address = 0;  // 0 for a null pointer
    u64 count = 0;
    u64 block = 0;  // the address of their block; 0 if they are borrowed
    u64 block_size = 0;
};

// Each method throws `Error::kPointer` for what cannot be followed. `at` has the bytes of a
// `layout`, and `owner` those of the struct around it.
class Reader : public Mirror {
public:
    using Mirror::Mirror;

    // For a sequence or a pointer. The items do not include a terminating NUL.
    Items items(const Layout& layout, const char* at, const char* owner);
    // The oldest first.
    std::vector<Items> segments(const Layout& layout, const char* at);

    // The live block that `address` points into, with no count.
    Items reach(u64 address, bool may_be_borrowed);

private:
    Items borrowed(u64 address);
    Items owned(const Layout& layout, u64 address, u64 count, u64 capacity);
    Items pointed(const Layout& layout, u64 address, const char* owner);
    [[noreturn]] void refuse(u64 address, bool freed);

    const NvtxRange range_{"download"};
    std::map<u64, u64> loan_sizes_;  // by address
};

// A value, which starts as `T{}`, for each struct or block of a nest that a walk meets. Two of a
// kind never overlap, so the address picks the entry with no search, and neighbours lie together.
template <class T>
class AddressTable {
public:
    // Offsets count from the start of the arena.
    T& of_struct(const Layout& layout, u64 offset) {
        const int size_bits = 63 - __builtin_clzll(layout.size | 1);
        return entry(layout.number + 1, std::min<int>(size_bits, heap::kSlabShift), offset);
    }
    T& of_storage(const Layout& container, u64 offset) {
        return entry(container.number + 1, kGranuleBits, offset);
    }
    T& of_block(u64 offset) { return entry(0, kGranuleBits, offset); }

private:
    static constexpr int kGranuleBits = __builtin_ctz(heap::kGranule);
    using Slabs = SlabMap<std::unique_ptr<T[]>>;

    T& entry(u32 kind, int bits, u64 offset) {
        if (kind >= kinds_.size()) kinds_.resize(kind + 1);
        if (!kinds_[kind]) kinds_[kind] = std::make_unique<Slabs>();
        auto& entries = (*kinds_[kind])[u32(offset >> heap::kSlabShift)];
        if (!entries) entries = std::make_unique<T[]>(heap::kSlabBytes >> bits);
        return entries[offset % heap::kSlabBytes >> bits];
    }

    std::vector<std::unique_ptr<Slabs>> kinds_;
};

}  // namespace cunest::core
