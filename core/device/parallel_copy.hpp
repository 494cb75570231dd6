// A memcpy on several threads, since one thread is several times slower than the bus.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace cunest::core {

class ParallelCopy {
public:
    ~ParallelCopy() { stop(); }

    // While the helpers work for one caller, another copies on its own thread.
    void copy(char* target, const char* source, std::size_t bytes);
    // The same for copies of any shape, in pieces of about 100 KB. `copy_piece` must not throw.
    void share(std::size_t pieces, const std::function<void(std::size_t)>& copy_piece);
    // Ends the helpers, unless they are at work. The next long copy starts them again.
    void stop();

private:
    void start();
    void work();
    void serve();

    std::mutex turn_, mutex_;
    std::condition_variable wake_;
    std::vector<std::thread> helpers_;
    std::atomic<bool> stopping_{false};
    std::atomic<long> unclaimed_{0}, unfinished_{0}, sleepers_{0};
    const std::function<void(std::size_t)>* copy_piece_ = nullptr;
};

}  // namespace cunest::core
