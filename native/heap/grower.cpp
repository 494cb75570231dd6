#include "grower.hpp"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include <chrono>

namespace cunest::heap {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

Grower::Grower(Pool& pool) : pool_(pool), thread_([this] { run(); }) {}

void Grower::wake() {
    pool_.renew();
    ++wakes_;
    if (sleeping_.exchange(false)) {
        const std::lock_guard lock(mutex_);
        signal_.notify_one();
    }
}

void Grower::stop() {
    stopping_ = true;
    wake();
    if (thread_.joinable()) thread_.join();
}

bool Grower::answer_bells() {
    Mailroom& room = pool_.mailroom();
    bool rang = false;
    for (u32 bell = 0; bell < pool_.bells_in_use(); ++bell) {
        if (!__atomic_load_n(&room.bells[bell], __ATOMIC_RELAXED)) continue;
        // Cleared first: a request that comes during the round below rings again.
        __atomic_exchange_n(&room.bells[bell], 0, __ATOMIC_SEQ_CST);
        rang = true;
        for (u32 i = bell * kMailboxesPerBell; i < (bell + 1) * kMailboxesPerBell; ++i) {
            const Mailbox& box = room.boxes[i];
            if (__atomic_load_n(&box.asked, __ATOMIC_RELAXED) !=
                __atomic_load_n(&box.answered, __ATOMIC_RELAXED)) {
                pool_.answer(kFirstControlSlab + i);
            }
        }
    }
    return rang;
}

void Grower::run() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    prctl(PR_SET_NAME, "cunest-grower");
    prctl(PR_SET_TIMERSLACK, 1000);

    Clock::time_point last_request;
    while (!stopping_) {
        if (answer_bells()) {
            last_request = Clock::now();
        } else if (wakes_ == rested_at_) {
            std::unique_lock lock(mutex_);
            sleeping_ = true;  // before the second look, so that `wake` sees it or is seen
            if (wakes_ == rested_at_ && !stopping_) signal_.wait(lock, [&] { return !sleeping_; });
        } else if (Clock::now() - last_request < 500us) {
            std::this_thread::yield();  // requests come in bursts
        } else {
            std::this_thread::sleep_for(40us);
        }
    }
}

}  // namespace cunest::heap
