// The threads that help a launch. The launching thread always works too, so a launch never waits
// for the pool, and launches from several threads overlap.
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "signals.hpp"
#include "worker.hpp"

namespace cunest::cpu {
namespace {

constexpr unsigned kMaxWorkers = 256;

struct Job {
    Launch& launch;
    unsigned workers;
    unsigned joined = 1;
    unsigned helping = 0;
};

class Pool {
public:
    void run(Job& job) {
        offer(job);
        Worker::own().work(job.launch, 0, job.workers);
        std::unique_lock guard(lock_);
        withdraw(job);
        finished_.wait(guard, [&] { return job.helping == 0; });
    }

private:
    void offer(Job& job) {
        std::lock_guard guard(lock_);
        try {
            for (; helpers_ < job.workers - 1; ++helpers_) std::thread(&Pool::help, this).detach();
        } catch (const std::system_error&) {
            // The launch goes ahead with the threads that there are.
        }
        open_.push_back(&job);
        for (unsigned i = 1; i < job.workers; ++i) offered_.notify_one();
    }

    void withdraw(Job& job) {
        open_.erase(std::remove(open_.begin(), open_.end(), &job), open_.end());
    }

    void help() {
        pthread_setname_np(pthread_self(), "cunest-cpu");
        std::unique_lock guard(lock_);
        for (;;) {
            offered_.wait(guard, [&] { return !open_.empty(); });
            Job& job = *open_.front();
            const unsigned index = job.joined++;
            if (job.joined == job.workers) withdraw(job);
            ++job.helping;
            guard.unlock();
            Worker::own().work(job.launch, index, job.workers);
            guard.lock();
            if (--job.helping == 0) finished_.notify_all();
        }
    }

    std::mutex lock_;
    std::condition_variable offered_, finished_;
    std::vector<Job*> open_;
    unsigned helpers_ = 0;
};

// Never destroyed, since its threads outlive `main`. The child of a fork has none of them, and
// starts a new pool.
Pool* pool = [] {
    pthread_atfork(nullptr, nullptr, [] {
        pool = new Pool;
        SignalHandlers::forget_launches();
    });
    return new Pool;
}();

unsigned cores() {
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof(set), &set) == 0) return CPU_COUNT(&set);
    return std::max(std::thread::hardware_concurrency(), 1u);
}

}  // namespace

bool run(Launch& launch) {
    SignalHandlers handlers;
    const std::uint64_t most = std::min<std::uint64_t>(launch.blocks(), kMaxWorkers);
    Job job{launch, unsigned(std::min<std::uint64_t>(launch.workers ?: cores(), most))};
    if (job.workers > 1) {
        pool->run(job);
    } else {
        Worker::own().work(launch, 0, 1);
    }
    return !launch.stopped;
}

}  // namespace cunest::cpu
