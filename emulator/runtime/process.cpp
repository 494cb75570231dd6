// The start and the end of the checked program, and signals in its host code.
#include <dlfcn.h>
#include <signal.h>
#include <sys/prctl.h>

#include <cstdio>
#include <cstdlib>

#include "../executor/signals.hpp"
#include "access.hpp"
#include "crossing.hpp"
#include "findings.hpp"
#include "hosted.hpp"
#include "image.hpp"
#include "memory.hpp"
#include "state.hpp"

namespace cunest::cpu::program {
namespace {

// An overrun of a local array can fault near the stack pointer too, but at the stack's other end.
bool overflowed(Address stack_pointer, Address p) {
    const Extent stack = current_stack();
    return Extent{stack_pointer, 0}.distance(p) <= kProbeBytes && p < stack.start + stack.size / 2;
}

void on_host_signal(int number, siginfo_t* info, void* context) {
    const Address p = Address(info->si_addr);
    const bool memory_fault = number == SIGSEGV || number == SIGBUS;
    if (memory_fault && image.device_pages.find(p)) {
        // The access is made again, and succeeds.
        protect_variables(PROT_READ | PROT_WRITE);
        Finding finding("host-deref", "device-variable", site_of(Trace::here(), image));
        if (const Object* variable = image.device.find(p, kVariableGap + 1))
            finding.object(*variable);
        return;
    }
    // From here on, a fault in this handler ends the process.
    signal(number, SIG_DFL);
    const Site* site = site_of(Trace::here(), image);
    if (memory_fault && p < kNullRange && info->si_code != SI_KERNEL) {
        report_null({p, 0, Use::kRead}, site);
    } else if (memory_fault && overflowed(Registers(context).stack_pointer, p)) {
        Finding("stack-overflow", "host-stack", site);
    } else if (memory_fault) {
        Finding("crash", "on-host", site).number("address", p);
    } else {
        Finding("stopped", "signal", site).number("signal", number);
    }
    write_counts();
    raise(number);
}

// Registered before any of the program's own handlers and destructors, so it runs after them all.
void finish() {
    print_kernel_output();
    report_leaks();
    write_counts();
}

// A variable's initialiser runs after that of `image`, which a constructor function may not.
const int started = [] {
    reserve_memory();
    if (!is_checking()) return std::atexit(finish);
    // The program must not outlive a `cunest check` that was killed.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    protect_variables(PROT_NONE);
    make_mirrors();
    // So that a crash or a time-out loses no whole line.
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    forever<SignalStack>();
    struct sigaction action{};
    action.sa_sigaction = on_host_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
        sigaction(number, &action, nullptr);
    return std::atexit(finish);
}();

}  // namespace

std::string run_file(const char* name) {
    // A copy, in case the program changes its environment.
    static const char* const folder = strdup(std::getenv("CUNEST_CHECK_FOLDER") ?: ".");
    return std::string(folder) + "/" + name;
}

}  // namespace cunest::cpu::program

// Replaces the C library's, to give each thread a stack on which its own overflow can be reported.
CUNEST_EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                 void* (*body)(void*), void* argument) noexcept {
    using Start = std::pair<void* (*)(void*), void*>;
    static const auto create =
        reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
    const auto run = [](void* data) {
        const std::unique_ptr<Start> start(static_cast<Start*>(data));
        const cunest::cpu::SignalStack signal_stack;
        return start->first(start->second);
    };
    auto* const start = new Start(body, argument);
    const int error = create(thread, attributes, run, start);
    if (error) delete start;
    return error;
}
