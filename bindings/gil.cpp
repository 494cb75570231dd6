// Letting go of the GIL, and of Python objects on threads that cannot take it.
#include <sys/syscall.h>

#include "python.hpp"

namespace cunest::bindings {
namespace {

thread_local PyThreadState* released = nullptr;
// Python handles signals in no other thread. glibc has `gettid` only from 2.30 on.
thread_local const bool is_main = syscall(SYS_gettid) == getpid();

void take_gil() {
    into_python([] { PyEval_RestoreThread(std::exchange(released, nullptr)); });
}

void check_signals() {
    take_gil();
    const bool raised = PyErr_CheckSignals() < 0;
    released = PyEval_SaveThread();
    if (raised) throw Interrupted();
}

struct Dropped {
    PyObject* object;
    Dropped* next;
};

std::atomic<Dropped*> dropped{nullptr};
std::atomic<bool> scheduled{false}, exiting{false};

void drop(Dropped* entry) {
    entry->next = dropped.load();
    while (!dropped.compare_exchange_weak(entry->next, entry)) continue;
    if (exiting || scheduled.exchange(true)) return;
    const auto release = [](void*) { return scheduled = false, release_dropped(), 0; };
    if (Py_AddPendingCall(release, nullptr) < 0) scheduled = false;
}

}  // namespace

WithoutGil::WithoutGil()
    : is_outermost_(!released), interruptible_(is_main ? check_signals : nullptr) {
    if (is_outermost_) released = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
    if (is_outermost_) take_gil();
}

Keep keep(nb::object object) {
    return std::shared_ptr<Dropped>(new Dropped{object.release().ptr(), nullptr}, drop);
}

void release_dropped() {
    if (!dropped.load(std::memory_order_relaxed)) return;
    for (Dropped* entry = dropped.exchange(nullptr); entry;) {
        Py_DECREF(entry->object);
        delete std::exchange(entry, entry->next);
    }
}

void stop_releasing() { exiting = true; }

}  // namespace cunest::bindings
