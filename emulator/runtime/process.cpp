// The start and the end of the checked program, and signals in its host code.
#include <signal.h>

#include <cstdio>
#include <cstdlib>

#include "../executor/signals.hpp"
#include "access.hpp"
#include "crossing.hpp"
#include "findings.hpp"
#include "image.hpp"
#include "memory.hpp"
#include "state.hpp"

namespace cunest::cpu::program {
namespace {

void on_host_signal(int number, siginfo_t* info, void*) {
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
    protect_variables(PROT_NONE);
    reserve_memory();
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
