#include "signals.hpp"

#include <sys/syscall.h>
#include <unwind.h>

#include <cstdio>
#include <mutex>

#include "../checks/binary.hpp"
#include "worker.hpp"

namespace cunest::cpu {
namespace {

constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGURG};
constexpr Address kNullPages = 1 << 20;

std::mutex lock;
int users = 0;
unsigned forks = 0;
struct sigaction displaced[NSIG];

void pass_on(int signal, siginfo_t* info, void* context) {
    const struct sigaction& other = displaced[signal];
    if (other.sa_handler == SIG_DFL || other.sa_handler == SIG_IGN) {
        if (signal == SIGURG) return;
        sigaction(signal, &other, nullptr);
        raise(signal);
    } else if (other.sa_flags & SA_SIGINFO) {
        other.sa_sigaction(signal, info, context);
    } else {
        other.sa_handler(signal);
    }
}

// After a call through a bad function pointer, a backtrace has to start from the caller.
void return_to_caller(void* context) {
    mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
    const Address caller = *Registers(context).return_address - 1;
#ifdef __x86_64__
    machine.gregs[REG_RIP] = caller, machine.gregs[REG_RSP] += sizeof(Address);
#else
    machine.pc = caller;
#endif
}

// If the backtrace faults in its turn, this runs again, finds the launch stopped, and leaves.
void on_signal(int signal, siginfo_t* info, void* context) {
    Worker* worker = Worker::running();
    if (!worker) return pass_on(signal, info, context);
    const Address address = Address(info->si_addr);
    if (signal == SIGFPE) worker->fail("arithmetic", "divided an integer by zero");
    if (signal == SIGILL || signal == SIGTRAP) worker->fail("trap", "trapped");
    const Address stack_pointer = Registers(context).stack_pointer;
    // Linux gives no address if it finds no room on the stack for a nudge.
    if (worker->overflowed(stack_pointer,
                           info->si_code == SI_KERNEL ? stack_pointer - kProbeBytes : address)) {
        worker->fail("stack-overflow", "overflowed its stack");
    }
    // The processor gives no address for these.
    if (info->si_code == SI_KERNEL) {
        worker->fail("invalid-access", "used a wild or misaligned pointer");
    }
    if (address == Registers(context).program_counter) return_to_caller(context);
    if (address < kNullPages) worker->fail("null-deref", "used a null pointer", address);
    char text[80];
    std::snprintf(text, sizeof(text), "used the invalid address %#zx", std::size_t(address));
    worker->fail("invalid-access", text, address);
}

// A kernel's own memset or memcpy counts as its code, since it holds no lock and may take long.
bool in_kernel_code(const Registers& at, Extent binary) {
    const Extent here{at.program_counter, 0};
    const bool copying =
        std::min(here.distance(Address(&memset)), here.distance(Address(&memmove))) < 4096;
    return binary.holds(copying ? *at.return_address : at.program_counter);
}

// Nudges carry the address of `lock`, which tells them from any other SIGURG.
void on_nudge(int signal, siginfo_t* info, void* context) {
    if (info->si_value.sival_ptr != &lock) return pass_on(signal, info, context);
    const int error = errno;
    if (Worker* worker = Worker::running()) {
        worker->nudged(in_kernel_code(Registers(context), worker->launch().binary->extent));
    }
    errno = error;
}

// The child of a fork inherits no timer.
struct Timer {
    bool exists() const { return made_after == forks; }
    ~Timer() {
        if (exists()) timer_delete(id);
    }
    timer_t id;
    unsigned made_after = ~0u;
};

void restore() {
    for (int signal : kSignals) sigaction(signal, &displaced[signal], nullptr);
}

// The launches of other threads do not go on in the child of a fork.
void forget_launches() {
    if (std::exchange(users, 0)) restore();
    ++forks;
    lock.unlock();
}

const int at_fork = pthread_atfork([] { lock.lock(); }, [] { lock.unlock(); }, forget_launches);

}  // namespace

void nudge(pthread_t thread) {
    sigval value;
    value.sival_ptr = &lock;
    pthread_sigqueue(thread, SIGURG, value);
}

void nudge_self_after(std::chrono::nanoseconds delay) {
    Timer& timer = per_thread<Timer>();
    if (!timer.exists()) {
        sigevent event{};
        event.sigev_notify = SIGEV_THREAD_ID;
        event.sigev_signo = SIGURG;
        event.sigev_value.sival_ptr = &lock;
        event._sigev_un._tid = syscall(SYS_gettid);
        if (timer_create(CLOCK_MONOTONIC, &event, &timer.id) != 0) return;
        timer.made_after = forks;
    }
    const itimerspec times{{0, std::chrono::nanoseconds(kPollPeriod).count()}, {0, delay.count()}};
    timer_settime(timer.id, 0, &times, nullptr);
}

Registers::Registers(const void* context) {
    const mcontext_t& machine = static_cast<const ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
    stack_pointer = machine.gregs[REG_RSP];
    program_counter = machine.gregs[REG_RIP];
    return_address = reinterpret_cast<const Address*>(stack_pointer);
#elif defined(__aarch64__)
    stack_pointer = machine.sp;
    program_counter = machine.pc;
    return_address = reinterpret_cast<const Address*>(&machine.regs[30]);
#else
#error "like CUDA, the emulator runs on x86-64 and AArch64 only"
#endif
}

SignalHandlers::SignalHandlers() {
    std::lock_guard guard(lock);
    if (users++) return;
    struct sigaction ours{};
    ours.sa_sigaction = on_signal;
    // The handler leaves by a jump that restores no mask, so the signal must not be blocked.
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    // A nudge stays on the fiber's stack, since other handlers may run while it is paused.
    struct sigaction nudges{};
    nudges.sa_sigaction = on_nudge;
    nudges.sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER;
    for (int signal : kSignals)
        sigaction(signal, signal == SIGURG ? &nudges : &ours, &displaced[signal]);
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
