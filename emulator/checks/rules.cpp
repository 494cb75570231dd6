#include "rules.hpp"

#include "races.hpp"

namespace cunest::cpu {
namespace {

std::optional<Object> find_object(const Access& access, const Worker* kernel) {
    if (kernel && shared_memory->holds(access.p)) return shared_memory->find(access.p);
    if (kernel && kernel->launch().binary->extent.holds(access.p)) {
        const Object* variable = kernel->launch().binary->device_or_managed(access.p, kVariableGap);
        if (variable) return *variable;
    }
    return find_block(access);
}

struct Checker final : Observer {
    void begin_block(Worker& worker) override {
        if (!shared_memory) {
            begin_checks(worker);
            (shared_memory = &per_thread<SharedMemory>())->begin_launch(worker);
            if (worker.launch().races) {
                (races = &per_thread<Races>())->begin_launch(worker, *shared_memory);
                worker.watcher = races;
            }
        }
        shared_memory->begin_block();
        if (races) races->begin_block();
    }

    void end_blocks() override {
        if (races) races->end_launch();
        shared_memory = nullptr, races = nullptr;
    }

    void reach_barrier(unsigned line, bool is_first) override {
        static thread_local unsigned first_line;
        static thread_local const Site* first;
        if (is_first) first_line = line, first = site_here(*Worker::running()->launch().binary);
        if (line != first_line) report_barrier(first, 0);
    }

    void mask_lacks_caller(unsigned mask) override { report_barrier(nullptr, mask); }
};

}  // namespace

const char* kind_of(Violation violation) {
    constexpr const char* kKinds[] = {"misaligned", "out-of-bounds", "use-after-free",
                                      "uninit-read", "use-after-free"};
    return kKinds[int(violation)];
}

Observer& checker() { return forever<Checker>(); }

bool check_bounds(const Access& access, const Object& object) {
    if (!object.freed && object.holds(access.p, access.bytes)) return true;
    // A freed block of size 0 is one whose size is no longer known.
    const bool stale = object.freed && (object.holds(access.p) || !object.size);
    report(stale ? Violation::kUseAfterFree : Violation::kOutOfBounds, access, object);
    return false;
}

void check_access(const Access& access, std::size_t alignment) {
    const auto& [p, bytes, use, call, key, is_atomic] = access;
    Worker* const kernel = Worker::running();
    if (!bytes || (kernel && kernel->in_heap())) return;
    // A loop of large copies is hardly ever in its own code when a signal comes.
    if (kernel && call) kernel->end_if_interrupted();
    // A null or wild pointer has a better name than this.
    if (kernel && (p & (alignment - 1)) && p >= kNullRange && is_mapped(p)) {
        return report(Violation::kMisaligned, access, {});
    }
    const std::optional<Object> object = find_object(access, kernel);
    if (!object || !check_bounds(access, *object)) return;
    if (!kernel) after_host_access(access);
    if (races) {
        const Word place = key ?: Word(site_here(*kernel->launch().binary));
        races->access({p, bytes}, use == Use::kWrite, is_atomic, place);
    }
    if (!object->shadow) return;
    if (use == Use::kWrite) {
        object->shadow->set({p, bytes}, kWritten);
    } else if (use == Use::kRead && kernel && object->shadow->unwritten(p, bytes)) {
        report(Violation::kUninitRead, access, *object);
    }
}

void* check_copy(void* to, const void* from, std::size_t bytes, const char* call) {
    check_access({Address(from), bytes, Use::kCopyFrom, call});
    check_access({Address(to), bytes, Use::kWrite, call});
    std::memmove(to, from, bytes);
    after_copy(Address(to), Address(from), bytes);
    return to;
}

}  // namespace cunest::cpu
