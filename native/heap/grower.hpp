// The thread that answers kernels' requests for slabs. It takes no GIL and uses no stream. A kernel
// cannot signal the host, so the thread polls while kernels may be running, and sleeps otherwise.
#pragma once

#include <condition_variable>
#include <thread>

#include "pool.hpp"

namespace cunest::heap {

class Grower {
public:
    explicit Grower(Pool& pool);
    ~Grower() { stop(); }

    // Before each launch.
    void wake();
    // How often it was woken.
    u64 wakes() const { return wakes_; }
    // Lets the thread sleep, unless it has been woken since `wakes()` gave this number.
    void rest(u64 wakes) { rested_at_ = wakes; }
    void stop();

private:
    void run();
    bool answer_bells();

    Pool& pool_;
    std::atomic<u64> wakes_{0}, rested_at_{0};
    std::atomic<bool> sleeping_{false}, stopping_{false};
    std::mutex mutex_;
    std::condition_variable signal_;
    std::thread thread_;
};

}  // namespace cunest::heap
