// How the rules find a block and report a fault in a checked module: by the heap's own records.
#include <cstdio>

#include "arena.hpp"
#include "hooks.hpp"

namespace cunest::cpu {
namespace {

struct Nests : ArenaChecks {
    const Binary* binary = nullptr;
};

// A plain pointer, so that the hooks run no guard.
thread_local Nests* nests = nullptr;
std::atomic<Address> latest_arena{0};

}  // namespace

template <std::size_t kBytes, bool kWrite>
static inline bool passes(Address p) {
    Nests& own = *nests;
    if (own.arena.holds(p)) return own.passes<kBytes, kWrite>(p);
    const SharedMemory& shared = *shared_memory;
    if (shared.statics.holds(p)) return shared.statics.passes<kBytes, kWrite>(p);
    if (shared.dynamic.holds(p)) return shared.dynamic.passes<kBytes, kWrite>(p);
    return !own.binary->extent.holds(p);
}

void begin_checks(Worker& worker) {
    const Binary* binary = worker.launch().binary;
    const Address base = binary->arena_base();
    *(nests = &per_thread<Nests>()) = {ArenaChecks(Arena::at_base(base)), binary};
    if (nests->arena.start != base) worker.fail("out-of-memory", "found no room for its checks");
    latest_arena = base;
}

std::optional<Object> find_block(const Access& access) {
    if (!nests->arena.holds(access.p)) return std::nullopt;
    return nests->find(access.p, access.bytes);
}

void report(Violation violation, const Access& access, const Object& object) {
    const char* noun = object.space == Space::kHeap ? (object.freed ? "freed block" : "block")
                       : object.shadow              ? "shared array"
                                                    : "variable";
    char where[120], text[200];
    if (violation == Violation::kDeadLocal) {
        std::strcpy(where, "a local variable of a function that has returned");
    } else if (violation == Violation::kMisaligned) {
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

// These two let the thread go on, since it may be inside the executor. The launch ends soon after.
void report_race(const Race& race) {
    const auto& [p, now, earlier, earlier_time] = race;
    const auto [thread, block] = std::pair(earlier.thread, earlier.block);
    char text[200];
    std::snprintf(text, sizeof(text), "%s %s that thread (%u, %u, %u) of block (%u, %u, %u) %s",
                  now.writes ? "wrote" : "read",
                  shared_memory->holds(p) ? "shared memory" : "memory", thread.x, thread.y,
                  thread.z, block.x, block.y, block.z, earlier.writes ? "wrote" : "read");
    if (Fault* fault = Worker::running()->claim_fault("race", text, p)) {
        fault->at = now.site, fault->other = earlier.site;
    }
}

void report_barrier(const Site* other, unsigned mask) {
    char text[80] = "waited at another barrier than the rest of its block";
    if (!other)
        std::snprintf(text, sizeof(text), "used the mask 0x%08x, which lacks its lane", mask);
    if (Fault* fault = Worker::running()->claim_fault("bad-barrier", text, 0)) fault->other = other;
}

// A nest orders its launches.
EarlierOperation earlier_operation(Word time) { return {{time, Stamp::kTick}, true}; }
void after_host_access(const Access&) {}
void after_copy(Address, Address, std::size_t) {}

const Site* allocated_at(Address p) {
    const History history =
        latest_arena ? Arena::at_base(latest_arena).valid_history(p) : History{};
    return history.freed ? nullptr : history.allocated;
}

CUNEST_EXPORT void cunest_cpu_allocated(const void* block, Word bytes) {
    nests->allocated({Address(block), bytes}, site_here(*nests->binary));
    if (races) races->forget({Address(block), bytes});
}

CUNEST_EXPORT void cunest_cpu_freed(const void* block) {
    if (races) races->settle();
    nests->freed(Address(block), site_here(*nests->binary));
}

}  // namespace cunest::cpu
