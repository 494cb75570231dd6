#pragma once

#include <pthread.h>
#include <signal.h>

#include <thread>

namespace cunest::core {

// A thread of cunest's own. It takes no signals, which the host's threads must get.
template <class Run>
std::thread start_thread(const char* name, Run run) {
    struct Blocked {
        sigset_t all, before;
        Blocked() { sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &before); }
        ~Blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    } const blocked;
    return std::thread([=] {
        pthread_setname_np(pthread_self(), name);
        run();
    });
}

}  // namespace cunest::core
