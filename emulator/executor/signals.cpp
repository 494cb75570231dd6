#include "signals.hpp"

#include <unwind.h>

#include <cstdio>
#include <mutex>

#include "worker.hpp"

namespace cunest::cpu {
namespace {

constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
constexpr Address kNullPages = 1 << 20;

std::mutex lock;
int users = 0;
struct sigaction displaced[NSIG];

void pass_on(int signal, siginfo_t* info, void* context) {
    const struct sigaction& other = displaced[signal];
    if (other.sa_handler == SIG_DFL || other.sa_handler == SIG_IGN) {
        sigaction(signal, &other, nullptr);
        raise(signal);
    } else if (other.sa_flags & SA_SIGINFO) {
        other.sa_sigaction(signal, info, context);
    } else {
        other.sa_handler(signal);
    }
}

// If the backtrace faults in its turn, this runs again, finds the launch stopped, and leaves.
void on_signal(int signal, siginfo_t* info, void* context) {
    Worker* worker = Worker::running();
    if (!worker) return pass_on(signal, info, context);
    const Address address = Address(info->si_addr);
    if (signal == SIGFPE) worker->fail("arithmetic", "divided an integer by zero");
    if (signal == SIGILL || signal == SIGTRAP) worker->fail("trap", "trapped");
    if (worker->fiber().stack.guards(address)) {
        worker->fail("stack-overflow", "overflowed its stack");
    }
    // The processor gives no address for these.
    if (info->si_code == SI_KERNEL) {
        worker->fail("invalid-access", "used a wild or misaligned pointer");
    }
    if (address < kNullPages) worker->fail("null-deref", "used a null pointer", address);
    char text[80];
    std::snprintf(text, sizeof(text), "used the invalid address %#zx", std::size_t(address));
    worker->fail("invalid-access", text, address);
}

void restore() {
    for (int signal : kSignals) sigaction(signal, &displaced[signal], nullptr);
}

// The launches of other threads do not go on in the child of a fork.
void forget_launches() {
    if (std::exchange(users, 0)) restore();
    lock.unlock();
}

const int at_fork = pthread_atfork([] { lock.lock(); }, [] { lock.unlock(); }, forget_launches);

}  // namespace

SignalHandlers::SignalHandlers() {
    std::lock_guard guard(lock);
    if (users++) return;
    struct sigaction ours{};
    ours.sa_sigaction = on_signal;
    // The handler leaves by a jump that restores no mask, so the signal must not be blocked.
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (int signal : kSignals) sigaction(signal, &ours, &displaced[signal]);
}

SignalHandlers::~SignalHandlers() {
    std::lock_guard guard(lock);
    if (--users == 0) restore();
}

SignalStack::SignalStack() {
    const Stack& stack = per_thread<Stack>();
    const stack_t ours{stack.base(), stack.base() ? 0 : SS_DISABLE, Stack::kBytes};
    sigaltstack(&ours, &previous_);
}

SignalStack::~SignalStack() { sigaltstack(&previous_, nullptr); }

Trace Trace::here() {
    struct Walk {
        Trace trace{};
        int depth = 0;
    } walk;
    _Unwind_Backtrace(
        [](_Unwind_Context* context, void* data) {
            Walk& walk = *static_cast<Walk*>(data);
            int exact = 0;
            const Address at = _Unwind_GetIPInfo(context, &exact);
            if (at > 1) walk.trace.frames[walk.depth++] = at - !exact;
            return walk.depth == kDepth ? _URC_END_OF_STACK : _URC_NO_REASON;
        },
        &walk);
    return walk.trace;
}

}  // namespace cunest::cpu
