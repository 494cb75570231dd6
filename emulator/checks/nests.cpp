#include "nests.hpp"

#include <cstdio>
#include <optional>

#include "cunest/heap/lookup.hpp"
#include "hooks.hpp"
#include "traces.hpp"

namespace cunest::cpu {
namespace {

using heap::Block;
using heap::kGranule;

// What the heap does not record about a granule of the arena. All but `unwritten` are for the
// block that starts there. Unchecked kernels and the host keep no notes, so one counts only while
// its `owner` holds the slab.
struct Note {
    unsigned short unwritten;  // a bit for each byte
    unsigned short version;    // changes when the block is allocated or freed
    unsigned owner;
    const Site* site;  // where it was allocated
    const Site* freed;
};

constexpr Word kDataBytes = heap::slab_offset(heap::kFirstControlSlab);

std::atomic<Address> watched_arena{0};

Note* notes() {
    static Note* const all =
        static_cast<Note*>(reserve_pages(kDataBytes / kGranule * sizeof(Note)));
    return all;
}

struct Arena {
    Address base;

    template <class T>
    T load(Word offset) const {
        return *reinterpret_cast<const volatile T*>(base + offset);
    }
    heap::Geometry geometry(unsigned size_class) const {
        static constexpr heap::Geometries kAll = heap::all_geometries();
        return kAll.of[size_class];
    }
    Word owner(Address p) const {
        return load<Word>(heap::entry_offset((p - base) >> heap::kSlabShift) + heap::kEntryOwner);
    }
    unsigned tag(Address p) const { return unsigned(owner(p) ^ owner(p) >> 32); }
    Note& note(Address p) const { return notes()[(p - base) / kGranule]; }

    Block block(Address p) {
        const bool held = heap::nest_slab_of(owner(p)) >= heap::kFirstControlSlab;
        return held ? heap::find_block(*this, owner(p), p - base) : Block{};
    }
};

// A block that was live when its note had this version.
struct Known : Extent {
    const Note* note = nullptr;
    unsigned short version = 0;

    bool covers(Address p, std::size_t bytes) const {
        return holds(p, bytes) && note->version == version;
    }
};

class Watch {
public:
    void begin_block(Worker& worker) {
        if (!worker_) {
            worker_ = &worker;
            checks_ = static_cast<const ModuleChecks*>(worker.launch().checks);
            arena_ = {*checks_->arena};
            watched_arena = arena_.base;
            data_ = {arena_.base, arena_.base ? kDataBytes : 0};
            if (!(notes_ = notes())) worker.fail("out-of-memory", "found no room for its checks");
            std::fill(std::begin(known_), std::end(known_), Known{});
            shared_.begin_launch(worker, checks_->shared);
        }
        shared_.begin_block();
    }

    void end_blocks() { worker_ = nullptr; }

    template <std::size_t kBytes, bool kWrite>
    void access(Address p) {
        if (data_.holds(p)) {
            if (p % std::min<std::size_t>(kBytes, 8) == 0 && slot(p).covers(p, kBytes)) {
                Note& note = notes_[(p - data_.start) / kGranule];
                if (!note.unwritten) return;
                if (kWrite && kBytes < 16) {
                    note.unwritten &= ~(((1u << kBytes) - 1) << p % kGranule);
                    return;
                }
            }
        } else if (shared_.statics.holds(p)) {
            if (shared_.statics.passes<kBytes, kWrite>(p)) return;
        } else if (shared_.dynamic.holds(p)) {
            if (shared_.dynamic.passes<kBytes, kWrite>(p)) return;
        } else if (!checks_->image.holds(p)) {
            return;
        }
        access(p, kBytes, kWrite ? Use::kWrite : Use::kRead, std::min<std::size_t>(kBytes, 8));
    }

    __attribute__((noinline)) void access(Address p, std::size_t bytes, Use use,
                                          std::size_t align = 1) {
        if (worker_->fiber().unchecked || !bytes) return;
        const Access asked{p, bytes, use};
        if (p % align) fail("misaligned", asked, "an address that is no multiple of their size");
        if (data_.holds(p)) {
            in_heap(asked);
        } else if (shared_.holds(p)) {
            const SharedWatch::Verdict verdict = shared_.check(p, bytes, use);
            if (verdict.fault == verdict.kFine) return;
            fail(verdict.fault == verdict.kUnwritten ? "uninit-read" : "out-of-bounds", asked,
                 "shared array", verdict.object);
        } else if (const Extent* variable = checks_->variables.near(p, kVariableGap)) {
            if (!variable->holds(p, bytes)) fail("out-of-bounds", asked, "variable", *variable);
        }
    }

    void allocated(Address p, std::size_t bytes) {
        std::memset(reinterpret_cast<void*>(p), kPoison, bytes);
        Note* first = &arena_.note(p);
        for (std::size_t i = 0; i < (bytes + kGranule - 1) / kGranule; ++i) first[i].unwritten = ~0;
        ++first->version;
        first->owner = arena_.tag(p);
        first->site = site_here(checks_->image, checks_->file);
        first->freed = nullptr;
    }

    void freed(Address p) {
        if (!data_.holds(p)) return;
        Note& note = arena_.note(p);
        ++note.version;
        if (note.owner != arena_.tag(p)) note.site = nullptr;
        note.owner = arena_.tag(p);
        note.freed = site_here(checks_->image, checks_->file);
    }

private:
    struct Access {
        Address p;
        std::size_t bytes;
        Use use;
    };

    Known& slot(Address p) { return known_[(p >> 12 ^ p >> 20) % std::size(known_)]; }

    void in_heap(const Access& asked) {
        const auto [p, bytes, use] = asked;
        Known& known = slot(p);
        if (!known.covers(p, bytes)) {
            const Block block = arena_.block(p);
            const Extent extent{arena_.base + block.start, block.size};
            if (block.status == Block::kNone)
                fail("out-of-bounds", asked, "an address in no block");
            if (block.status == Block::kFreed) fail("use-after-free", asked, "freed block", extent);
            if (!extent.holds(p, bytes)) fail("out-of-bounds", asked, "block", extent);
            known = {extent, &arena_.note(extent.start), arena_.note(extent.start).version};
        }
        if (use == Use::kWrite) {
            for (Address at = p; at < p + bytes; ++at) {
                Note& note = arena_.note(at);
                if (note.unwritten) note.unwritten &= ~(1u << at % kGranule);
            }
        } else if (use == Use::kRead && unwritten(p, bytes, known)) {
            fail("uninit-read", asked, "block", known);
        }
    }

    // A block that `realloc` has moved was filled without hooks, and one byte of it may well equal
    // the poison. So the whole word must.
    bool unwritten(Address p, std::size_t bytes, const Known& known) {
        const Address first = p & ~Address(3), last = std::min((p + bytes + 3) & ~3, known.end());
        if (last - first < 4 || !poisoned(first, last - first)) return false;
        for (Address at = p; at < p + bytes; ++at) {
            if (!(arena_.note(at).unwritten >> at % kGranule & 1)) return false;
        }
        return known.note->owner == arena_.tag(p);
    }

    [[noreturn]] void fail(const char* kind, const Access& asked, const char* noun,
                           std::optional<Extent> object = {}) {
        char where[120], text[200];
        if (object && object->size) {
            std::snprintf(where, sizeof(where), "offset %td of a %s of %zu bytes",
                          std::ptrdiff_t(asked.p - object->start), noun, object->size);
        } else {
            std::snprintf(where, sizeof(where), object ? "a %s" : "%s", noun);
        }
        std::snprintf(text, sizeof(text), "%s %zu %sbytes %s %s",
                      asked.use == Use::kWrite ? "wrote" : "read", asked.bytes,
                      std::strcmp(kind, "uninit-read") ? "" : "unwritten ",
                      asked.use == Use::kWrite ? "to" : "from", where);
        Fault* fault = worker_->claim_fault(kind, text, asked.p);
        if (fault && object && data_.holds(object->start)) {
            const Note& note = arena_.note(object->start);
            if (note.owner == arena_.tag(object->start)) {
                fault->allocated = note.site;
                fault->freed = std::strcmp(kind, "use-after-free") ? nullptr : note.freed;
            }
        }
        worker_->leave();
    }

    Extent data_;
    Note* notes_ = nullptr;
    const ModuleChecks* checks_ = nullptr;
    Worker* worker_ = nullptr;
    Arena arena_{};
    SharedWatch shared_;
    Known known_[256];
};

// A plain pointer, so that the hooks run no guard.
thread_local Watch* watch = nullptr;

struct NestObserver final : Observer {
    void begin_block(Worker& worker) override {
        static thread_local std::unique_ptr<Watch> own(new Watch);
        (watch = own.get())->begin_block(worker);
    }
    void end_blocks(Worker&) override {
        if (watch) watch->end_blocks();
    }
};

template <std::size_t kBytes, bool kWrite>
inline void check_fixed(Address p) {
    watch->access<kBytes, kWrite>(p);
}

void check_any(Address p, std::size_t bytes, Use use) { watch->access(p, bytes, use); }

}  // namespace

Observer& nest_observer() {
    static NestObserver observer;
    return observer;
}

CUNEST_HOOKS(check_fixed, check_any)

CUNEST_EXPORT void* __wrap_memmove(void* to, const void* from, std::size_t bytes) {
    check_any(Address(from), bytes, Use::kCopyFrom);
    check_any(Address(to), bytes, Use::kWrite);
    return std::memmove(to, from, bytes);
}

CUNEST_EXPORT void* __wrap_memcpy(void* to, const void* from, std::size_t bytes) {
    return __wrap_memmove(to, from, bytes);
}

CUNEST_EXPORT void* __wrap_memset(void* to, int value, std::size_t bytes) {
    check_any(Address(to), bytes, Use::kWrite);
    return std::memset(to, value, bytes);
}

const Site* allocated_at(Address p) {
    const Arena arena{watched_arena};
    if (!arena.base || !notes() || p - arena.base >= kDataBytes) return nullptr;
    const Note& note = arena.note(p);
    return note.owner == arena.tag(p) && !note.freed ? note.site : nullptr;
}

}  // namespace cunest::cpu

using namespace cunest::cpu;

void cunest_cpu_suspend_checks(int change) { Worker::running()->fiber().unchecked += change; }
void cunest_cpu_allocated(const void* block, Word bytes) {
    watch->allocated(Address(block), bytes);
}
void cunest_cpu_freed(const void* block) { watch->freed(Address(block)); }
