// How the rules find a block and report a fault in a checked module: by the heap's own records.
#include <cstdio>

#include "cunest/heap/lookup.hpp"
#include "hooks.hpp"

namespace cunest::cpu {
namespace {

constexpr Word kDataBytes = heap::slab_offset(heap::kFirstControlSlab);

// What the heap does not record about the block that starts at a granule. Unchecked kernels and the
// host write no history, so one counts only while its `owner` holds the slab.
struct History {
    unsigned version;  // changes when the block is allocated or freed
    unsigned owner;
    const Site *allocated, *freed;
};

struct Arena : Shadow {
    History* histories = nullptr;

    // Empty if `base` is 0, or if there is no room for the checks' own tables.
    static Arena at_base(Address base) {
        static unsigned char* const tables =
            reserve_pages(kDataBytes + kDataBytes / heap::kGranule * sizeof(History));
        if (!base || !tables) return {};
        // `realloc` and the host fill blocks without hooks, and one byte may well equal the poison.
        return {{{base, kDataBytes}, tables, 4}, reinterpret_cast<History*>(tables + kDataBytes)};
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
struct Nests {
    Arena arena;
    const Binary* binary;
    CachedBlock cache[256];

    CachedBlock& cached(Address p) { return cache[((p >> 12) + (p >> 20)) % std::size(cache)]; }
};

// A plain pointer, so that the hooks run no guard.
thread_local Nests* nests = nullptr;
std::atomic<Address> latest_arena{0};

}  // namespace

template <std::size_t kBytes, bool kWrite>
static inline bool passes(Address p) {
    Nests& own = *nests;
    if (own.arena.holds(p)) {
        const CachedBlock& block = own.cached(p);
        return block.covers(p, kBytes) && (!block.tracked || own.arena.passes<kBytes, kWrite>(p));
    }
    const SharedMemory& shared = *shared_memory;
    if (shared.statics.holds(p)) return shared.statics.passes<kBytes, kWrite>(p);
    if (shared.dynamic.holds(p)) return shared.dynamic.passes<kBytes, kWrite>(p);
    return !own.binary->extent.holds(p);
}

void begin_checks(Worker& worker) {
    const Binary* binary = worker.launch().binary;
    // The arena's address is the first word of the module's context.
    const Address base = *reinterpret_cast<const Address*>(binary->address_of("cunest_context"));
    *(nests = &per_thread<Nests>()) = {Arena::at_base(base), binary, {}};
    if (nests->arena.start != base) worker.fail("out-of-memory", "found no room for its checks");
    latest_arena = base;
}

std::optional<Object> find_block(const Access& access) {
    const Arena& arena = nests->arena;
    const Address p = access.p;
    if (!arena.holds(p)) return std::nullopt;
    CachedBlock& cached = nests->cached(p);
    if (!cached.covers(p, access.bytes)) {
        if (heap::nest_slab_of(arena.owner(p)) < heap::kFirstControlSlab) return Object{};
        const heap::Block block = heap::find_block(arena, arena.owner(p), p - arena.start);
        const Extent extent{arena.start + block.start, block.size};
        if (block.status == block.kNone) return Object{};
        if (block.status == block.kFreed)
            return Object{extent, Space::kHeap, nullptr, nullptr, true};
        const History& history = arena.history(extent.start);
        cached = {extent, &history, history.version,
                  history.owner == arena.owner_hash(p) && !history.freed};
    }
    return Object{cached, Space::kHeap, nullptr, cached.tracked ? &arena : nullptr};
}

void report(Violation violation, const Access& access, const Object& object) {
    const char* noun = object.space == Space::kHeap ? (object.freed ? "freed block" : "block")
                       : object.shadow              ? "shared array"
                                                    : "variable";
    char where[120], text[200];
    if (violation == Violation::kMisaligned) {
        std::strcpy(where, "an address that is no multiple of their size");
    } else if (object.size) {
        std::snprintf(where, sizeof(where), "offset %td of a %s of %zu bytes",
                      std::ptrdiff_t(access.p - object.start), noun, object.size);
    } else {
        std::snprintf(where, sizeof(where), object.start ? "a %s" : "an address in no block", noun);
    }
    const bool write = access.use == Use::kWrite;
    std::snprintf(text, sizeof(text), "%s %zu %sbytes %s %s", write ? "wrote" : "read",
                  access.bytes, violation == Violation::kUninitRead ? "unwritten " : "",
                  write ? "to" : "from", where);
    if (Fault* fault = Worker::running()->claim_fault(kind_of(violation), text, access.p)) {
        const History history = nests->arena.valid_history(object.start);
        fault->allocated = history.allocated;
        fault->freed = object.freed ? history.freed : nullptr;
    }
    Worker::running()->leave();
}

void after_copy(Address, Address, std::size_t) {}

const Site* allocated_at(Address p) {
    const History history =
        latest_arena ? Arena::at_base(latest_arena).valid_history(p) : History{};
    return history.freed ? nullptr : history.allocated;
}

CUNEST_EXPORT void cunest_cpu_allocated(const void* block, Word bytes) {
    Nests& own = *nests;
    const Address p = Address(block);
    own.arena.poison({p, bytes});
    // Poison that an earlier block left must not complete this one's last unit.
    for (Address end = p + bytes; end % 4; ++end) *reinterpret_cast<char*>(end) = 0;
    own.arena.record(p, site_here(*own.binary), nullptr);
    own.cached(p) = {{p, bytes}, &own.arena.history(p), own.arena.history(p).version, true};
}

CUNEST_EXPORT void cunest_cpu_freed(const void* block) {
    const Arena& arena = nests->arena;
    const Address p = Address(block);
    if (arena.holds(p))
        arena.record(p, arena.valid_history(p).allocated, site_here(*nests->binary));
}

}  // namespace cunest::cpu
