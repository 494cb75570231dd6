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

// Something for each (address, type) in a nest. Neighbouring addresses have neighbouring entries.
template <class T>
class AddressTable {
public:
    // A new entry starts as `T{}`. `offset` counts from the start of the arena.
    T& entry(u64 offset, const Node* node) {
        auto& heads = heads_[u32(offset >> heap::kSlabShift)];
        if (!heads) heads = std::make_unique<Entry*[]>(heap::kSlabBytes / kStep);
        const u16 within = u16(offset);
        Entry*& head = heads[within / kStep];
        for (Entry* entry = head; entry; entry = entry->next) {
            if (entry->within == within && entry->node == node) return entry->value;
        }
        if (used_ == kBatch) {
            batches_.emplace_back(new Entry[kBatch]);
            used_ = 0;
        }
        Entry* added = &batches_.back()[used_++];
        *added = {head, node, T{}, within};
        head = added;
        return added->value;
    }

private:
    struct Entry {
        Entry* next;
        const Node* node;
        T value;
        u16 within;
    };
    static constexpr u32 kStep = 32, kBatch = 1024;

    SlabMap<std::unique_ptr<Entry*[]>> heads_;
    std::vector<std::unique_ptr<Entry[]>> batches_;
    u32 used_ = kBatch;
};

}  // namespace cunest::transfer
