// What the walks over a C++ value share.
#pragma once

#include <array>
#include <cunest/host/abi.hpp>
#include <cunest/program/abi.hpp>
#include <map>
#include <memory>
#include <unordered_map>

#include "core/copy/layout.hpp"

namespace cunest::core {

using program::Link;
using program::Tag;
using program::Type;

inline char* target_of(const Link& link) { return load<char*>(static_cast<char*>(link.field)); }

inline program::HostMap& host_map_of(const Link& link) {
    return *reinterpret_cast<program::HostMap*>(target_of(link));
}

// A bit for each 8 bytes of the address space, which takes memory only near those that are set.
class AddressBits {
public:
    // Whether it was set before.
    bool mark(u64 address) {
        u64& word = page_of(address)[address % kPageBytes / 512];
        const u64 bit = 1ull << address / 8 % 64;
        return std::exchange(word, word | bit) & bit;
    }

    // Whether any was. `bytes` is not 0.
    bool mark(u64 address, u64 bytes) {
        const u64 last = address + bytes - 1;
        u64 earlier = 0;
        for (u64 at = address; at <= last; at = (at | 511) + 1) {
            u64& word = page_of(at)[at % kPageBytes / 512];
            const u64 bits =
                ~0ull << at / 8 % 64 & ~0ull >> (63 - std::min(last, at | 511) / 8 % 64);
            earlier |= std::exchange(word, word | bits) & bits;
        }
        return earlier;
    }

private:
    static constexpr u64 kPageBytes = 1 << 16;
    using Page = std::array<u64, kPageBytes / 512>;

    Page& page_of(u64 address) {
        const u64 number = address / kPageBytes;
        auto& [known, page] = recent_[number % recent_.size()];
        if (!page || known != number) page = &pages_[number], known = number;
        return *page;
    }

    std::unordered_map<u64, Page> pages_;
    std::array<std::pair<u64, Page*>, 1024> recent_{};
};

// Items whose fields have been visited, by their start. Only a start that is met again costs a
// look-up in the hash table, so a tree costs none.
class Seen {
public:
    // The first repeat also counts as new, as does a later one with a greater count.
    bool is_new(const void* items, u64 count, const Type& type) {
        if (!starts_.mark(u64(items))) return true;
        u64& most = counts_[{items, &type}];
        return std::exchange(most, std::max(most, count)) < count;
    }

private:
    using Key = std::pair<const void*, const Type*>;
    struct Hash {
        std::size_t operator()(const Key& key) const {
            return u64(key.first) / 8 + u64(key.second);
        }
    };

    AddressBits starts_;
    std::unordered_map<Key, u64, Hash> counts_;
};

// The message starts with the place of the visit.
[[noreturn]] void refuse(const Link& link, Error::Kind kind, const std::string& text);
[[noreturn]] void refuse_field(const Link& link);
std::string place_of(const Tag& tag);

// The size of `count` items, which a kernel or the host may have scribbled on.
inline u64 bytes_of(const Link& link, i64 count) {
    u64 bytes;
    if (count < 0 || __builtin_mul_overflow(u64(count), link.item->size, &bytes) || bytes >> 47) {
        refuse(link, Error::kPointer, "its count is " + std::to_string(count));
    }
    return bytes;
}

// Checks the pointers of a host's value. A device's address there is a common mistake.
class HostMemory {
public:
    explicit HostMemory(const program::CpuRuntime* on_cpu);

    // How many bytes the link leads to. 0 for a pointer that becomes null.
    u64 measure(const Link& link) {
        const char* target = target_of(link);
        if (!target || link.extent == Link::kWholeBlock || link.count == 0) return 0;
        check(link, target);
        const u64 bytes =
            link.extent == Link::kText ? std::strlen(target) + 1 : bytes_of(link, link.count);
        check(link, target + bytes - 1);
        return bytes;
    }

private:
    // One byte stands for the 64 KiB around it.
    void check(const Link& link, const char* at) {
        if (u64(at) - break_start_ < break_bytes_) return;
        if (!probed_.mark((u64(at) >> 16) * 8)) probe(link, at);
    }
    void probe(const Link& link, const char* at);

    const program::CpuRuntime* const on_cpu_;
    // Where malloc keeps most small blocks. It needs no probe, which is slow in a sandbox.
    const u64 break_start_, break_bytes_;
    AddressBits probed_;
};

// Reads a root as if a pointer led to it.
inline Link link_to(const program::Items& root) {
    return {
        const_cast<void**>(&root.address), root.type, i64(root.count), Link::kCount, false, "", 0};
}

}  // namespace cunest::core
