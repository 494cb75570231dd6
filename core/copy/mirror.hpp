// A host copy of those slabs of a nest that a walk has touched, with their table entries.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <memory>

#include "core/nest/nest.hpp"
#include "layout.hpp"

namespace cunest::core {

// A value for each slab, which starts as zero. It takes memory only near the slabs that are used.
template <class T>
class SlabMap {
public:
    T& operator[](u32 slab) {
        auto& group = groups_[slab >> kShift];
        if (!group) group = std::make_unique<T[]>(1 << kShift);
        return group[slab & ((1 << kShift) - 1)];
    }

private:
    static constexpr u32 kShift = 11;
    std::array<std::unique_ptr<T[]>, (heap::kSlabs >> kShift)> groups_;
};

// The caller holds the nest idle. Slabs are fetched once, so later changes to them do not show.
class Mirror {
public:
    explicit Mirror(Nest& nest, Blocking blocking = just_wait)
        : nest(nest), base(nest.context.arena.base), owner(nest.heap.owner), blocking_(blocking) {}
    virtual ~Mirror() = default;

    // The block of this nest that holds `address`. A slab that the nest does not hold has none.
    heap::Block find(u64 address) {
        const u64 offset = address - base;
        if (offset >= heap::slab_offset(heap::kFirstControlSlab)) return {};
        // Searching the marks is slow in a long block, into which many pointers may lead.
        Page& page = page_of(offset);
        if (page.entry == zeros_) return {};
        if (offset - page.longest.start < page.longest.room) return page.longest;
        const heap::Block block = page.span.marks
                                      ? heap::find_packed(page.span, page.span.head,
                                                          page.span.length, page.span.used, offset)
                                      : find_and_note_span(page, offset);
        if (block.room > page.longest.room) page.longest = block;
        return block;
    }

    bool in_arena(u64 address) const { return address - base < heap::kArenaBytes; }

    // Borrowed arrays and a module's variables lie outside the nest, and are read directly.
    void copy(char* target, u64 address, u64 bytes) {
        if (bytes == 0) return;
        if (bytes > heap::kLargestPacked || !holds(address)) {
            const Stream stream = nest.device.own_stream;
            return blocking_([&] { nest.context.staging.receive(target, address, bytes, stream); });
        }
        for (u64 offset = address - base; bytes > 0;) {
            const u64 within = offset % heap::kSlabBytes;
            const u64 part = std::min(bytes, heap::kSlabBytes - within);
            std::memcpy(target, page_of(offset).data + within, part);
            target += part, offset += part, bytes -= part;
        }
    }

    // Those bytes in one piece: in the mirror, or else in `spare`.
    const char* bytes_at(u64 address, u64 bytes, std::unique_ptr<char[]>& spare) {
        const u64 offset = address - base, within = offset % heap::kSlabBytes;
        if (within + bytes <= heap::kSlabBytes && holds(address)) {
            return page_of(offset).data + within;
        }
        spare.reset(new char[bytes]);
        copy(spare.get(), address, bytes);
        return spare.get();
    }

    // The same for bytes that hold no pointer, so that their whole slab is not worth fetching.
    const char* flat_bytes_at(u64 address, u64 bytes, std::unique_ptr<char[]>& spare) {
        if (fetched_) return bytes_at(address, bytes, spare);
        spare.reset(new char[bytes]);
        blocking_([&] {
            nest.context.staging.receive(spare.get(), address, bytes, nest.device.own_stream);
        });
        return spare.get();
    }

    // The `Memory` of lookup.hpp. Slabs that the nest does not hold read as zeros.
    template <class T>
    T load(u64 offset) {
        if (offset < heap::kArenaBytes) {
            return core::load<T>(page_of(offset).data + offset % heap::kSlabBytes);
        }
        const u64 at = offset - heap::kArenaBytes;
        const Page& page = page_of(heap::slab_offset(u32(at / sizeof(heap::Slab))));
        return core::load<T>(page.entry + at % sizeof(heap::Slab));
    }

    static heap::Geometry geometry(u32 size_class) {
        static constexpr heap::Geometries kAll = heap::all_geometries();
        return kAll.of[size_class];
    }

    Nest& nest;
    const u64 base, owner;

protected:
    // Calls `put` for this slab, which the nest holds, and for any others that come with it.
    virtual void fetch(u32 slab) { fetch_slabs(slab); }
    // Unless `data` is filled, the slab's blocks are read directly.
    void put(u32 slab, const char* data, const char* entry, bool is_filled = true) {
        index_[slab] = &pages_.emplace_back(Page{data, entry, is_filled && entry != zeros_});
    }
    bool has(u32 slab) { return index_[slab]; }
    bool nest_holds(u32 slab) {
        if (slab >= heap::kFirstControlSlab) return slab == nest.heap.slab;
        return nest.context.arena.pool.holder(slab) == owner;
    }

private:
    // The `Memory` for a search of one packed span's marks, which all lie in its first slab.
    struct PackedSpan {
        const char* marks;
        u32 head;
        u64 length, used;

        template <class T>
        T load(u64 offset) const {
            return core::load<T>(marks + offset % heap::kSlabBytes);
        }
    };
    static_assert(heap::marks_bytes(heap::kMaxPackedSlabs) <= heap::kSlabBytes);

    struct Page {
        const char* data;
        const char* entry;
        bool is_filled;
        heap::Block longest{};
        PackedSpan span{};  // once a search has found the page to be in one
    };

    heap::Block find_and_note_span(Page& page, u64 offset) {
        const heap::Block block = heap::find_block(*this, owner, offset);
        if (block.status != heap::Block::kLive) return block;
        u32 head = u32(offset >> heap::kSlabShift);
        if (heap::kind_of(core::load<u32>(page.entry)) == heap::kTail) {
            head = core::load<u32>(page.entry + heap::kEntryLink);
        }
        const Page& first = page_of(heap::slab_offset(head));
        if (heap::kind_of(core::load<u32>(first.entry)) == heap::kPacked) {
            page.span = {first.data, head, core::load<u64>(first.entry + heap::kEntryLength),
                         core::load<u64>(first.entry + heap::kEntryBytes)};
        }
        return block;
    }

    static constexpr u32 kGroup = heap::kMaxPackedSlabs, kFetchesBeforeGuessing = 8;
    // Pages are compared with the member, since each library has its own copy of the array.
    static inline char no_data_[heap::kSlabBytes];
    const char* const zeros_ = no_data_;

    bool holds(u64 address) { return in_arena(address) && page_of(address - base).is_filled; }

    Page& page_of(u64 offset) {
        const u32 slab = u32(offset >> heap::kSlabShift);
        Page* page = index_[slab];
        return page ? *page : first_use(slab);
    }

    [[gnu::noinline]] Page& first_use(u32 slab) {
        nest_holds(slab) ? fetch(slab) : put(slab, zeros_, zeros_);
        return *index_[slab];
    }

    // Slabs come one at a time, so a short path through a large nest moves little. Where a walk
    // keeps asking within a group of slabs, or has used the group before it, the group's rest
    // comes too.
    void fetch_slabs(u32 slab) {
        using namespace heap;
        const u32 group = slab / kGroup;
        u32 count = 1;
        if (fetched_ >= kFetchesBeforeGuessing &&
            (fetched_in_[group] >= 2 || fetched_in_[group - 1] >= kGroup / 2)) {
            while ((slab + count) % kGroup && !index_[slab + count] && nest_holds(slab + count))
                ++count;
        }
        const u32 at = filled_ + count > kGroup ? 0 : filled_;
        const u64 data = slab_offset(at), entries = kWindowBytes + at * sizeof(Slab);
        blocking_([&] {
            Arena& arena = nest.context.arena;
            const Stream stream = nest.device.own_stream;
            if (!at) buffers_.emplace_back(nest.device, nest.context.staging.windows);
            Buffer& buffer = buffers_.back();
            buffer.fetch(data, arena.address_of(slab), slab_offset(count), stream);
            if (slab < kFirstControlSlab) {
                buffer.fetch(entries, arena.entry_of(slab), count * sizeof(Slab), stream);
            }
            buffer.wait();
        });
        filled_ = at + count;
        fetched_ += count;
        fetched_in_[group] += count;
        const char* host = buffers_.back().data();
        for (u32 i = 0; i < count; ++i) {
            put(slab + i, host + data + slab_offset(i), host + entries + i * sizeof(Slab));
        }
    }

    const Blocking blocking_;
    SlabMap<Page*> index_;
    std::deque<Page> pages_;
    std::deque<Buffer> buffers_;
    u32 filled_ = 0, fetched_ = 0;   // slabs: in the last buffer, and in all
    std::map<u32, u32> fetched_in_;  // and in each group
};

}  // namespace cunest::core
