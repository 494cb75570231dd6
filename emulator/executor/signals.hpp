// Turns a signal in kernel code into a fault of its launch.
#pragma once

#include <signal.h>

#include <chrono>

#include "launch.hpp"

namespace cunest::cpu {

// A nudge is a SIGURG that interrupts a worker, so that it can be paused or stopped even if its
// kernel never calls the executor: see Worker::nudged.
constexpr std::chrono::microseconds kPollPeriod{20000}, kRetryPeriod{100};
void nudge(pthread_t thread);
// Nudges this thread after `delay`, and then once in each kPollPeriod. A delay of 0 ends that.
void nudge_self_after(std::chrono::nanoseconds delay);

// Where a signal interrupted its thread.
struct Registers {
    explicit Registers(const void* context);
    Address stack_pointer, program_counter;
    // Valid only in a function that calls no other, and keeps nothing on the stack.
    const Address* return_address;
};

// Our handlers are in place while any of these lives, and pass on signals from other code. They are
// not left in place, because Python's faulthandler and others replace handlers when they like.
struct SignalHandlers {
    SignalHandlers();
    ~SignalHandlers();
    SignalHandlers(const SignalHandlers&) = delete;
};

// Gives this thread's handlers a stack of their own, since the fault may be a full one.
class SignalStack {
public:
    SignalStack();
    ~SignalStack();
    SignalStack(const SignalStack&) = delete;

private:
    stack_t previous_;
};

}  // namespace cunest::cpu
