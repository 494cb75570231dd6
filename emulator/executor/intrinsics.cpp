// What compiled kernels call. In `cunest check`, host code can reach some of these as well.
#include <cstdlib>

#include "worker.hpp"

using namespace cunest::cpu;

Tally cunest_cpu_barrier(bool vote, unsigned line) {
    return Worker::running()->barrier(vote, line);
}

bool cunest_cpu_is_cooperative() { return Worker::running()->launch().cooperative; }

void cunest_cpu_grid_barrier(unsigned line) {
    if (!cunest_cpu_is_cooperative()) {
        cunest_cpu_fail("bad-barrier", "called grid.sync() in a launch that is not cooperative");
    }
    Worker::running()->barrier(false, line, true);
}

Word cunest_cpu_warp(WarpOp op, unsigned mask, Word value, unsigned source) {
    return Worker::running()->warp(op, mask, value, source);
}

unsigned cunest_cpu_active_mask(const char* file, unsigned line) {
    return Worker::running()->active_mask(Word(file) << 16 ^ line);
}

unsigned cunest_cpu_lane() { return Worker::running()->fiber().thread % kWarpSize; }
unsigned cunest_cpu_worker() { return Worker::running()->index(); }
void* cunest_cpu_dynamic_shared() { return Worker::own().dynamic_shared(); }
unsigned cunest_cpu_padded_shared() { return Worker::running()->launch().padded_shared; }
void cunest_cpu_yield() { Worker::running()->yield(); }

void cunest_cpu_converge() {
    if (Worker* worker = Worker::running()) worker->gather(0);
}

void cunest_cpu_spin() {
    Worker* worker = Worker::running();
    if (worker && ++worker->fiber().spins % 256 == 0) worker->yield();
}

void cunest_cpu_poll() {
    cunest_cpu_spin();
    if (Worker* worker = Worker::running(); worker && worker->watcher) worker->watcher->poll();
}

void cunest_cpu_fail(const char* kind, const char* text) {
    if (Worker* worker = Worker::running()) worker->fail(kind, text);
    std::abort();
}

void cunest_cpu_abandon_thread() { Worker::running()->abandon_thread(); }
void cunest_cpu_exit_thread() { Worker::running()->exit_thread(); }
void cunest_cpu_trap() { cunest_cpu_fail("trap", "trapped"); }
