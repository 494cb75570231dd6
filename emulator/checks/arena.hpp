// Finds the blocks of cunest's heap by its own records, for checked modules and programs.
#pragma once

#include "cunest/heap/lookup.hpp"
#include "shadow.hpp"

namespace cunest::cpu {

// What the heap does not record about the block that starts at a granule. Unchecked kernels and the
// host write no history, so one counts only while its `owner` holds the slab.
struct History {
    unsigned version;  // changes when the block is allocated or freed
    unsigned owner;
    const Site *allocated, *freed;
};

struct Arena : Shadow {
    static constexpr Word kBytes = heap::slab_offset(heap::kFirstControlSlab);

    History* histories = nullptr;

    // Empty if `base` is 0, or if there is no room for the checks' own tables.
    static Arena at_base(Address base) {
        static unsigned char* const tables =
            reserve_pages(kBytes + kBytes / heap::kGranule * sizeof(History));
        if (!base || !tables) return {};
        // `realloc` and the host fill blocks without hooks, and one byte may well equal the poison.
        return {{{base, kBytes}, tables, 4}, reinterpret_cast<History*>(tables + kBytes)};
    }

    // These two are what heap/lookup.hpp reads through.
    template <class T>
    T load(Word offset) const {
        return *reinterpret_cast<const volatile T*>(start + offset);
    }
    heap::Geometry geometry(unsigned size_class) const {
        static constexpr heap::Geometries kAll = heap::all_geometries();
        return kAll.of[size_class];
    }

    Word owner(Address p) const {
        return load<Word>(heap::entry_offset((p - start) >> heap::kSlabShift) + heap::kEntryOwner);
    }
    // The block that holds `p`, in kNone if there is none.
    Object find(Address p) const {
        if (heap::nest_slab_of(owner(p)) < heap::kFirstControlSlab) return {};
        const heap::Block block = heap::find_block(*this, owner(p), p - start);
        if (block.status == block.kNone) return {};
        return {{start + block.start, block.size},
                Space::kHeap,
                nullptr,
                nullptr,
                block.status == block.kFreed};
    }
    unsigned owner_hash(Address p) const { return unsigned(owner(p) ^ owner(p) >> 32); }
    History& history(Address p) const { return histories[(p - start) / heap::kGranule]; }
    History valid_history(Address p) const {
        return holds(p) && history(p).owner == owner_hash(p) ? history(p) : History{};
    }
    void record(Address p, const Site* allocated, const Site* freed) const {
        history(p) = {history(p).version + 1, owner_hash(p), allocated, freed};
    }
};

// A block that was live when its history had this version.
struct CachedBlock : Extent {
    const History* history = nullptr;
    unsigned version = 0;
    bool tracked = false;  // whether a checked kernel allocated it, so that its shadow is valid

    bool covers(Address p, std::size_t bytes) const {
        return holds(p, bytes) && history->version == version;
    }
};

// What one worker knows during one launch.
class ArenaChecks {
public:
    explicit ArenaChecks(const Arena& arena = {}) : arena(arena) {}

    // These two are for `p` in the arena.
    template <std::size_t kBytes, bool kWrite>
    bool passes(Address p) {
        const CachedBlock& block = cached(p);
        return block.covers(p, kBytes) && (!block.tracked || arena.passes<kBytes, kWrite>(p));
    }

    Object find(Address p, std::size_t bytes) {
        CachedBlock& known = cached(p);
        if (!known.covers(p, bytes)) {
            const Object object = arena.find(p);
            if (object.space == Space::kNone || object.freed) return object;
            const History& history = arena.history(object.start);
            known = {object, &history, history.version,
                     history.owner == arena.owner_hash(p) && !history.freed};
        }
        return {known, Space::kHeap, nullptr, known.tracked ? &arena : nullptr};
    }

    void allocated(Extent block, const Site* site) {
        arena.poison(block);
        // Poison that an earlier block left must not complete this one's last unit.
        for (Address end = block.end(); end % 4; ++end) *reinterpret_cast<char*>(end) = 0;
        arena.record(block.start, site, nullptr);
        const History& history = arena.history(block.start);
        cached(block.start) = {block, &history, history.version, true};
    }

    void freed(Address p, const Site* site) const {
        if (arena.holds(p)) arena.record(p, arena.valid_history(p).allocated, site);
    }

    Arena arena;

private:
    CachedBlock& cached(Address p) { return cache_[((p >> 12) + (p >> 20)) % std::size(cache_)]; }

    CachedBlock cache_[256];
};

}  // namespace cunest::cpu
