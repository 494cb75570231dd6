// Checks each pointer and length of a nest before the host follows it.
#pragma once

#include <vector>

#include "mirror.hpp"
#include "plan.hpp"

namespace cunest::transfer {

// Items that lie wholly in one live block of the nest, or in an array that it has borrowed.
struct Items {
    u64 address = 0;  // 0 for a null pointer
    u64 count = 0;
    u64 block = 0;  // the address of their block; 0 if they are borrowed
    u64 block_size = 0;
};

// Each method raises `PointerError` for what cannot be followed. `at` has the bytes of a `node`,
// and `owner` those of the struct around it.
class Reader : public Mirror {
public:
    using Mirror::Mirror;

    // For any container or pointer but a bag. A C string's items do not include its NUL.
    Items items(const Node& node, const char* at, const char* owner);
    // A bag's, oldest first.
    std::vector<Items> segments(const Node& node, const char* at);

private:
    Items reach(u64 address, bool may_be_borrowed);
    Items borrowed(u64 address);
    Items owned(const Node& node, u64 address, u64 count, u64 capacity);
    Items pointed(const Node& node, u64 address, const char* owner);
    [[noreturn]] void refuse(u64 address, bool freed);
};

// A value, which starts as `T{}`, for each struct or block of a nest that a walk meets. Two of a
// kind never overlap, so the address picks the entry with no search, and neighbours lie together.
template <class T>
class AddressTable {
public:
    // Offsets count from the start of the arena.
    T& of_struct(const Node& node, u64 offset) {
        const int size_bits = 63 - __builtin_clzll(node.size | 1);
        return entry(node.number + 1, std::min<int>(size_bits, heap::kSlabShift), offset);
    }
    T& of_storage(const Node& container, u64 offset) {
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

}  // namespace cunest::transfer
