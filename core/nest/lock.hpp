#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "core/error.hpp"

namespace cunest::core {

// A recursive lock that may be held for as long as a kernel runs, so waiting for it is
// `Interruptible`.
class LongLock {
public:
    bool is_mine() const { return holder_.load(std::memory_order_relaxed) == me(); }

    bool try_lock() { return (is_mine() || mutex_.try_lock()) && enter(); }

    void lock() {
        if (try_lock()) return;
        using namespace std::chrono;
        while (!mutex_.try_lock_until(system_clock::now() + 20ms)) Interruptible::check();
        enter();
    }

    void unlock() {
        if (--depth_) return;
        holder_.store({}, std::memory_order_relaxed);
        mutex_.unlock();
    }

private:
    static std::thread::id me() { return std::this_thread::get_id(); }

    bool enter() {
        holder_.store(me(), std::memory_order_relaxed);
        return ++depth_;
    }

    std::timed_mutex mutex_;
    std::atomic<std::thread::id> holder_{};
    u32 depth_ = 0;
};

}  // namespace cunest::core
