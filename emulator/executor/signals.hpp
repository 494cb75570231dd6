// Turns a signal in kernel code into a fault of its launch.
#pragma once

#include <signal.h>

namespace cunest::cpu {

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
