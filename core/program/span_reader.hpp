// A reader whose copy of each block lies in one piece, and may be written to. So it can serve as
// the host's own value, once its pointers are patched.
#pragma once

#include "core/copy/reader.hpp"

namespace cunest::core {

// The host memory behind such readers, which may outlive them.
class Chunks {
public:
    // Pinned chunks take no second copy, and are for a value that is soon dropped.
    explicit Chunks(bool pinned) : pinned_(pinned) {}

    // Aligned to a page. `receive` fills it.
    char* allocate(Context& context, u64 address, u64 bytes);
    void receive(Context& context, char* chunk, u64 address, u64 bytes);
    bool holds(const void* at) const;
    // Of the device's byte that `at` is the copy of.
    u64 address_of(const char* at) const;

private:
    struct Free {
        void operator()(char* memory) const { std::free(memory); }
    };

    const bool pinned_;
    std::deque<Buffer> buffers_;
    std::vector<std::unique_ptr<char, Free>> ordinary_;
    std::map<const char*, Extent> sources_;
};

class SpanReader final : public Reader {
public:
    SpanReader(Nest& nest, Chunks& chunks) : Reader(nest), chunks_(chunks) {}

    bool holds(u64 address) {
        return in_arena(address) && (slab_at(address).data || nest_holds(slab_of(address)));
    }

    // The copy of an address that `reach` has passed. Unless `filled`, it may have no contents.
    char* copy_of(u64 address, bool filled = true) {
        const Slab& slab = slab_at(address);
        if (filled && slab.large && !slab.large->is_filled) fill(*slab.large);
        return slab.data + address % heap::kSlabBytes;
    }

private:
    // A block of whole slabs, which is fetched only if it is wanted.
    struct Large {
        char* data;
        u64 address, bytes;
        bool is_filled;
    };
    struct Slab {
        char* data;
        Large* large;
    };

    u32 slab_of(u64 address) const { return u32((address - base) >> heap::kSlabShift); }
    Slab& slab_at(u64 address) { return slabs_[slab_of(address)]; }
    void fetch(u32 slab) override;
    const heap::Slab& entry_of(u32 slab);
    std::pair<u32, u32> run_around(u32 slab);
    void fill(Large& large);

    Chunks& chunks_;
    SlabMap<Slab> slabs_;
    std::deque<Large> large_;
    std::map<u32, std::vector<heap::Slab>> entries_;  // by the first slab of each batch
};

}  // namespace cunest::core
