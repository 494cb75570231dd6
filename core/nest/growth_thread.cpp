#include "growth_thread.hpp"

#include <sys/prctl.h>

#include <algorithm>

#include "core/thread.hpp"
#include "nest.hpp"

namespace cunest::core {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// With nothing but unseen launches to serve, the thread sleeps for one such part of the time since
// the last launch or request. So a kernel waits for a few percent of its time at most.
constexpr int kQuietShare = 32;
constexpr Clock::duration kShortestSleep = 40us, kLongestSleep = 8ms;

void GrowthThread::watch(Nest& nest) {
    if (nest.watched.exchange(true)) return;
    std::unique_lock lock(mutex_);
    busy_.push_back(nest.shared_from_this());
    wake(lock);
}

void GrowthThread::add_unseen_launchers(int change) {
    std::unique_lock lock(mutex_);
    unseen_launchers_ += change;
    wake(lock);
}

void GrowthThread::expect_kernels() {
    const Clock::time_point now = Clock::now();
    if (now - last_activity_.exchange(now) < kQuietShare * 2 * kShortestSleep) return;
    std::unique_lock lock(mutex_);
    wake(lock);
}

void GrowthThread::wake(std::unique_lock<std::mutex>& lock) noexcept {
    if (stops_ || (busy_.empty() && !unseen_launchers_)) return;
    try {
        if (!thread_.joinable()) thread_ = start_thread("cunest-grower", [this] { run(); });
    } catch (const std::exception&) {
        // The system has no thread to give. Growth then times out, and the next wake tries again.
    }
    lock.unlock();
    signal_.notify_one();
}

void GrowthThread::stop() {
    std::unique_lock lock(mutex_);
    ++stops_;
    std::thread ending = std::move(thread_);
    lock.unlock();
    signal_.notify_one();
    if (ending.joinable()) ending.join();
}

void GrowthThread::resume() {
    poll_nests();
    std::unique_lock lock(mutex_);
    --stops_;
    wake(lock);
}

// A launch holds its nests while it has them watched and queues its kernel. So `clean_up` fails
// until that kernel has ended, whichever of the two comes first.
void GrowthThread::poll_nests() {
    std::unique_lock lock(mutex_);
    const auto nests = std::exchange(busy_, {});
    lock.unlock();
    for (const auto& nest : nests) {
        nest->watched = false;
        if (!nest->clean_up(false)) watch(*nest);
        pool_.answer_requests();
    }
}

void GrowthThread::run() {
    prctl(PR_SET_TIMERSLACK, 1000);
    Clock::time_point last_request, last_poll = Clock::now();
    for (;;) {
        if (pool_.answer_requests()) last_activity_ = last_request = Clock::now();
        if (Clock::now() - last_poll > 2ms) poll_nests(), last_poll = Clock::now();

        std::unique_lock lock(mutex_);
        if (thread_.get_id() != std::this_thread::get_id()) return;  // `stop` has taken it
        const bool in_burst = Clock::now() - last_request < 500us;
        if (busy_.empty() && !in_burst) {
            const Clock::duration quiet = Clock::now() - last_activity_.load();
            const auto sleep = std::clamp(quiet / kQuietShare, kShortestSleep, kLongestSleep);
            unseen_launchers_ ? (void)signal_.wait_for(lock, sleep) : signal_.wait(lock);
            last_poll = Clock::now();
        } else {
            lock.unlock();
            in_burst ? std::this_thread::yield() : std::this_thread::sleep_for(kShortestSleep);
        }
    }
}

}  // namespace cunest::core
