// The one thread that watches a device. It answers kernels' requests for slabs, and notices when
// queued work has ended. A kernel cannot signal the host, so the thread polls while any nest is
// busy, and sleeps otherwise. A kernel may be waiting for it, so it makes only prompt calls.
#pragma once

#include <condition_variable>
#include <thread>

#include "core/heap/pool.hpp"

namespace cunest::core {

class Nest;

class GrowthThread {
public:
    explicit GrowthThread(Pool& pool) : pool_(pool) {}

    // Polls until the nest is idle, and then lets it clean up.
    void watch(Nest& nest);

    // While this count is not 0, kernels may start unannounced, so an idle thread still polls.
    void add_unseen_launchers(int change);

    // One of those is about to launch, so the thread polls more often for a while.
    void expect_kernels();

    // Ends the thread. None starts until `resume`, and then only once there is work for it.
    void stop();
    void resume();

private:
    void wake(std::unique_lock<std::mutex>& lock) noexcept;
    void run();
    void poll_nests();

    Pool& pool_;
    std::mutex mutex_;
    std::condition_variable signal_;
    std::vector<std::shared_ptr<Nest>> busy_;
    int unseen_launchers_ = 0, stops_ = 0;
    std::atomic<std::chrono::steady_clock::time_point> last_activity_{};
    std::thread thread_;
};

}  // namespace cunest::core
