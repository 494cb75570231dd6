#include "access.hpp"

#include "../checks/hooks.hpp"
#include "crossing.hpp"
#include "findings.hpp"
#include "hosted.hpp"
#include "image.hpp"
#include "memory.hpp"
#include "order.hpp"
#include "state.hpp"

namespace cunest::cpu {
namespace program {
namespace {

// The host's latest store of a word to memory that kernels see. A hook runs before its store, so
// the value is looked at later.
thread_local Address host_store = 0;

void note_host_store(Address p) {
    if (image.virtual_tables.empty() || device_only(p)) return;
    settle_host_stores();
    host_store = p;
}

// For a pointer into the executable that came from the other side.
void report_crossed(const char* kind, Access access, Side from) {
    const bool by_host = from == Side::kDevice;
    access.p = original_of(access.p, from);
    const char* cause = by_host ? "device-literal" : "host-literal";
    std::optional<Object> object;
    if (image.virtual_tables.find(access.p)) {
        cause = by_host ? "device-object" : "host-object";
    } else if (const Object* variable = image.device.find(access.p)) {
        cause = "symbol-argument", object = *variable;
    } else if (const Object* variable = image.host.find(access.p)) {
        cause = by_host ? "device-memory" : "host-memory", object = *variable;
        if (by_host) object->space = Space::kVariable;
    }
    Finding(kind, cause).access(access).object(object);
}

// For memory that is not from CUDA's allocators.
bool kernel_may_use(const Access& access) {
    const auto [p, bytes, use, call, key, is_atomic] = access;
    if (current_stack().holds(p) || image.shadow.open(p, bytes)) return true;
    probe_stack();
    const Worker& worker = *Worker::running();
    const auto [thread, block, block_size, grid_size, heap_depth] = worker.builtins();
    for (const Index* index : {thread, block, block_size, grid_size}) {
        if (Extent{Address(index), sizeof(Index)}.holds(p)) return true;
    }
    return Extent{Address(worker.launch().params), worker.launch().entry->param_bytes}.holds(p) ||
           is_registered(p, bytes) || (use != Use::kWrite && is_library_constant(p));
}

[[noreturn]] void refuse_kernel(const Access& access) {
    if (access.p < kNullRange) {
        report_null(access);
    } else if (mirrors[int(Side::kHost)].holds(access.p)) {
        report_crossed("device-deref", access, Side::kHost);
    } else if (is_mapped(access.p)) {
        Finding("device-deref", "host-memory").access(access).object(host_object(access.p));
    } else {
        Finding("out-of-bounds", "wild").access(access).live_sites();
    }
    kill_kernel(cudaErrorIllegalAddress);
}

}  // namespace

Object cuda_block(const Access& access) {
    const auto [p, bytes, use, call, key, is_atomic] = access;
    if (cuda_memory.open(p, bytes)) return {{p, bytes}, space_of(p), nullptr, &cuda_memory};
    probe_stack();
    return block_near(p).value_or(Block{});
}

void report_null(const Access& access, const Site* site) {
    if (on_device() && !failures(Space::kHeap).empty()) {
        Finding("heap-exhausted", "heap-full", site)
            .access(access)
            .heap_failures()
            .number("limit", device().heap_limit);
    } else if (Finding finding{"null-deref", "null", site}) {
        finding.access(access).live_sites();
        if (const std::vector<Failure> failed = failures(Space::kDevice); !failed.empty()) {
            finding.site("failed", failed.back().site).number("size", failed.back().bytes);
        }
    }
}

void settle_host_stores() {
    if (host_store) share_from_host({std::exchange(host_store, 0), 8});
}

}  // namespace program

using namespace program;

template <std::size_t kBytes, bool kWrite>
static inline bool passes(Address p) {
    if (const SharedMemory* shared = shared_memory) {
        if (cuda_memory.holds(p)) return cuda_memory.passes<kBytes, kWrite>(p);
        if (arena_checks->arena.holds(p)) return arena_checks->passes<kBytes, kWrite>(p);
        if (shared->statics.holds(p)) return shared->statics.passes<kBytes, kWrite>(p);
        if (shared->dynamic.holds(p)) return shared->dynamic.passes<kBytes, kWrite>(p);
        if (image.shadow.holds(p)) return image.shadow.passes<kBytes, kWrite>(p);
        return Worker::running()->fiber().stack.holds(p);
    }
    if (!cuda_memory.holds(p)) {
        return p >= kNullRange && !mirrors[int(Side::kDevice)].holds(p) &&
               !(hosted() && in_arena(p));
    }
    if (device_only(p) || is_work_pending() || !cuda_memory.passes<kBytes, kWrite>(p)) return false;
    if (kWrite && kBytes == 8) note_host_store(p);
    return true;
}

void begin_checks(Worker&) {
    arena_checks = &per_thread<ArenaChecks>();
    if (hosted()) *arena_checks = ArenaChecks(arena());
}

std::optional<Object> find_block(const Access& access) {
    const Address p = access.p;
    if (on_device() && arena_checks->arena.holds(p)) return arena_checks->find(p, access.bytes);
    if (cuda_memory.holds(p) || in_arena(p)) {
        if (on_device() || !device_only(p) || in_thrust()) return cuda_block(access);
        Finding("host-deref", "device-memory").access(access).block_at(p);
    } else if (on_device()) {
        if (!kernel_may_use(access)) refuse_kernel(access);
    } else if (mirrors[int(Side::kDevice)].holds(p)) {
        report_crossed("host-deref", access, Side::kDevice);
    } else if (p < kNullRange && !is_mapped(p)) {
        // The access itself comes next, and ends the program.
        report_null(access);
        write_counts();
        mute_findings(true);
    }
    return std::nullopt;
}

void report(Violation violation, const Access& access, const Object& object) {
    const Space space = object.space;
    // The keys of `_TEXTS` in check/describe.py, by `Violation`.
    const char* const causes[] = {"misaligned",
                                  space == Space::kNone    ? "wild"
                                  : space == Space::kLocal ? "local"
                                                           : "outside",
                                  "freed", "unwritten", "dead-local"};
    if (Finding finding{kind_of(violation), causes[int(violation)]}) {
        finding.access(access);
        if (!access.call && !on_device() && device_only(access.p)) finding.text("call", "Thrust");
        space <= Space::kPinned ? finding.block_at(access.p) : finding.object(object);
    }
    if (violation == Violation::kMisaligned) kill_kernel(cudaErrorMisalignedAddress);
    if (!on_device() || space < Space::kShared || space > Space::kLocal) return;
    // The kernel goes on unless the access could hit a return address or unrelated data.
    const bool past_gap =
        space == Space::kLocal || object.distance(access.p + access.bytes) > kVariableGap;
    if (past_gap && (access.use == Use::kWrite || space == Space::kVariable))
        kill_kernel(cudaErrorIllegalAddress);
}

void report_barrier(const Site* other, unsigned mask) {
    Finding("bad-barrier", other ? "other-barrier" : "mask")
        .site("other", other)
        .number("mask", mask);
}

void after_host_access(const Access& access) {
    if (access.bytes == 8 && access.use == Use::kWrite && !access.call) note_host_store(access.p);
    if (!in_arena(access.p)) return check_host_order(access);
    if (in_thrust()) host_waits(nullptr);
}

// Unwritten bytes stay unwritten.
void after_copy(Address to, Address from, std::size_t bytes) {
    if (!cuda_memory.open(to, bytes)) return;
    if (cuda_memory.open(from, bytes)) {
        std::memmove(cuda_memory.at(to), cuda_memory.at(from), bytes);
    } else if (!on_device()) {
        share_from_host({to, bytes});
    }
}

}  // namespace cunest::cpu
