#include "access.hpp"

#include <utility>

#include "../checks/hooks.hpp"
#include "crossing.hpp"
#include "findings.hpp"
#include "image.hpp"
#include "memory.hpp"
#include "state.hpp"

namespace cunest::cpu::program {
namespace {

// Null in host code.
thread_local SharedWatch* shared = nullptr;

// The host's latest store of a word to memory that kernels see. A hook runs before its store, so
// the value is looked at later.
thread_local Address host_store = 0;

Finding& describe(Finding&& finding, const Access& access) {
    return finding.number("address", access.p)
        .number("bytes", access.bytes)
        .number("write", access.use == Use::kWrite)
        .text("call", access.call);
}

template <class More>
void report(const char* kind, const char* cause, const Access& access, More more) {
    if (Finding finding{kind, cause}) more(describe(std::move(finding), access));
}

void report_in_block(const char* kind, const char* cause, const Access& access) {
    report(kind, cause, access, [&](Finding& finding) {
        if (const std::optional<Block> block = block_near(access.p)) finding.block(*block);
    });
}

void in_cuda_memory(const Access& access) {
    const auto [p, bytes, use, call] = access;
    if (!cuda_memory.open(p, bytes)) return report_stray(access);
    if (use == Use::kWrite) {
        cuda_memory.set({p, bytes}, kWritten);
    } else if (use == Use::kRead && on_device() && cuda_memory.unwritten(p, bytes)) {
        report_in_block("uninit-read", "unwritten", access);
    }
}

void in_shared_memory(const Access& access) {
    const SharedWatch::Verdict verdict = shared->check(access.p, access.bytes, access.use);
    if (verdict.fault == verdict.kFine) return;
    const bool unwritten = verdict.fault == verdict.kUnwritten;
    report(unwritten ? "uninit-read" : "out-of-bounds", unwritten ? "unwritten" : "outside", access,
           [&](Finding& finding) {
               finding.object(verdict.variable ? "shared" : "dynamic", verdict.object);
               if (verdict.variable) finding.number("shared", verdict.variable->start);
           });
    // The store would hit the worker's other data, or the program's.
    if (!unwritten && access.use == Use::kWrite &&
        verdict.object.distance(access.p + access.bytes) > kVariableGap) {
        kill_kernel(cudaErrorIllegalAddress);
    }
}

const Extent* device_variable_near(Address p) {
    const Extent* variable = image.device_variables.near(p, kVariableGap);
    return variable ? variable : image.managed_variables.near(p, kVariableGap);
}

void report_in_variable(const char* kind, const char* cause, const Access& access,
                        const char* space, const Extent& variable) {
    report(kind, cause, access, [&](Finding& finding) { finding.object(space, variable); });
}

// For a pointer into the executable that came from the other side.
void report_crossed(const char* kind, Access access, Side from) {
    const bool by_host = from == Side::kDevice;
    access.p = original_of(access.p, from);
    if (image.virtual_tables.near(access.p, 0)) {
        report(kind, by_host ? "device-object" : "host-object", access, [](Finding&) {});
    } else if (const Extent* stand_in = image.device_variables.near(access.p, 0)) {
        report_in_variable(kind, "symbol-argument", access, "variable", *stand_in);
    } else if (const Extent* variable = image.host_variables.near(access.p, 0)) {
        report_in_variable(kind, by_host ? "device-memory" : "host-memory", access,
                           by_host ? "variable" : "host", *variable);
    } else {
        report(kind, by_host ? "device-literal" : "host-literal", access, [](Finding&) {});
    }
}

[[noreturn]] void outside_the_device(const Access& access) {
    const Address p = access.p;
    if (p < kNullRange) {
        report_null(access);
    } else if (mirrors[int(Side::kHost)].holds(p)) {
        report_crossed("device-deref", access, Side::kHost);
    } else if (const Extent* variable = image.host_variables.near(p, 0)) {
        report_in_variable("device-deref", "host-memory", access, "host", *variable);
    } else if (is_mapped(p)) {
        report("device-deref", "host-memory", access, [&](Finding& finding) {
            if (const auto object = host_object(p)) finding.object("host", *object);
        });
    } else {
        report("out-of-bounds", "wild", access, [](Finding& finding) { finding.live_sites(); });
    }
    kill_kernel(cudaErrorIllegalAddress);
}

void by_kernel(const Access& access) {
    const auto [p, bytes, use, call] = access;
    if (cuda_memory.holds(p)) return in_cuda_memory(access);
    if (current_stack().holds(p) || image.zone.open(p, bytes)) return;
    if (shared->holds(p)) return in_shared_memory(access);
    const Worker& worker = *Worker::running();
    const Builtins& builtins = worker.builtins();
    for (const Index* index :
         {builtins.thread, builtins.block, builtins.block_size, builtins.grid_size}) {
        if (Extent{Address(index), sizeof(Index)}.holds(p)) return;
    }
    if (Extent{Address(worker.launch().params), worker.launch().entry->param_bytes}.holds(p))
        return;
    if (const Extent* variable = device_variable_near(p); variable && !variable->holds(p, bytes)) {
        report_in_variable("out-of-bounds", "outside", access, "variable", *variable);
        if (variable->distance(p + bytes) > kVariableGap) kill_kernel(cudaErrorIllegalAddress);
        return;
    }
    if (is_registered(p, bytes) || (use != Use::kWrite && is_library_constant(p))) return;
    outside_the_device(access);
}

void by_host(const Access& access) {
    if (access.p < kNullRange && !is_mapped(access.p)) {
        // The access itself comes next, and ends the program.
        report_null(access);
        write_counts();
        mute_findings(true);
    } else if (!cuda_memory.holds(access.p)) {
        if (mirrors[int(Side::kDevice)].holds(access.p)) {
            report_crossed("host-deref", access, Side::kDevice);
        }
    } else if (!device_only(access.p)) {
        in_cuda_memory(access);
    } else if (in_thrust()) {
        in_cuda_memory({access.p, access.bytes, access.use, "Thrust"});
    } else {
        report_in_block("host-deref", "device-memory", access);
    }
}

template <std::size_t kBytes, bool kWrite>
__attribute__((noinline)) void check_closely(Address p) {
    const Access access{p, kBytes, kWrite ? Use::kWrite : Use::kRead};
    if (shared && p % std::min<std::size_t>(kBytes, 8) && p >= kNullRange && is_mapped(p)) {
        report("misaligned", "misaligned", access, [](Finding&) {});
        kill_kernel(cudaErrorMisalignedAddress);
    }
    check_access(access);
}

template <std::size_t kBytes, bool kWrite>
inline void check_fixed(Address p) {
    const SharedWatch* watch = shared;
    if (!watch) {
        if (cuda_memory.holds(p)) {
            if (!device_only(p) && cuda_memory.passes<kBytes, kWrite>(p)) {
                if (kWrite && kBytes == 8 && image.virtual_tables.count) {
                    settle_host_stores();
                    host_store = p;
                }
                return;
            }
        } else if (p >= kNullRange && !mirrors[int(Side::kDevice)].holds(p)) {
            return;
        }
    } else if (p % std::min<std::size_t>(kBytes, 8) == 0) {
        for (const Zone* zone : {&std::as_const(cuda_memory), &watch->statics, &watch->dynamic,
                                 &std::as_const(image.zone)}) {
            if (!zone->holds(p)) continue;
            if (zone->passes<kBytes, kWrite>(p)) return;
            return check_closely<kBytes, kWrite>(p);
        }
        if (Worker::running()->fiber().stack.holds(p)) return;
    }
    check_closely<kBytes, kWrite>(p);
}

void check_any(Address p, std::size_t bytes, Use use) { check_access({p, bytes, use}); }

struct ProgramObserver final : Observer {
    void begin_block(Worker& worker) override {
        if (!shared) (shared = &per_thread<SharedWatch>())->begin_launch(worker, image.shared);
        shared->begin_block();
    }
    void end_blocks(Worker&) override { shared = nullptr; }
};

}  // namespace

void check_access(const Access& access) {
    if (access.bytes) shared ? by_kernel(access) : by_host(access);
}

void report_stray(const Access& access) {
    const std::optional<Block> block = block_near(access.p);
    if (block && block->freed && block->holds(access.p)) {
        report_in_block("use-after-free", "freed", access);
    } else {
        report_in_block("out-of-bounds", block ? "outside" : "wild", access);
    }
}

void report_null(const Access& access, const Site* site) {
    if (!site) site = here();
    if (on_device() && last_failure(Space::kHeap)) {
        describe(Finding("heap-exhausted", "heap-full", site), access)
            .heap_failures()
            .number("limit", device().heap_limit);
    } else if (Finding finding{"null-deref", "null", site}) {
        describe(std::move(finding), access).live_sites();
        if (const std::optional<Failure> failure = last_failure(Space::kDevice)) {
            finding.site("failed", failure->site).number("size", failure->bytes);
        }
    }
}

void settle_host_stores() {
    if (host_store) share_from_host({std::exchange(host_store, 0), 8});
}

Observer& program_observer() {
    static ProgramObserver observer;
    return observer;
}

CUNEST_HOOKS(check_fixed, check_any)

// -fsanitize=object-size calls this before an access that leaves its variable.
struct Mismatch {
    const char* file;
    unsigned line, column;
    const void* type;
    unsigned char alignment, is_store;
};

CUNEST_EXPORT void __ubsan_handle_type_mismatch_v1(const Mismatch* mismatch, Address p) {
    if (!shared || !current_stack().holds(p)) return;
    const bool store = mismatch->is_store == 1;
    report("out-of-bounds", "local", {p, 0, store ? Use::kWrite : Use::kRead}, [](Finding&) {});
    // The store could hit a return address.
    if (store) kill_kernel(cudaErrorIllegalAddress);
}

}  // namespace cunest::cpu::program
