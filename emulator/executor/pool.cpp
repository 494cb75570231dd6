// The threads that help a launch. The launching thread always works too, so a launch never waits
// for the pool, and launches from several threads overlap.
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <list>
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
        open_.remove(&job);
        finished_.wait(guard, [&] { return job.helping == 0; });
        --jobs_;
    }

    // Python warns of a fork in a process that has other threads. While a launch is running there
    // is another thread in any case, and its blocks may be waiting for the helpers.
    void stop_if_idle() {
        std::unique_lock guard(lock_);
        if (jobs_) return;
        std::list<Helper> stopped = std::exchange(helpers_, {});
        for (Helper& helper : stopped) helper.stop = true;
        offered_.notify_all();
        guard.unlock();
        for (Helper& helper : stopped) {
            helper.thread.join();
            // Linux lists a thread for a moment after it has been joined.
            for (int i = 0; i < 1000 && syscall(SYS_tgkill, getpid(), helper.id, 0) == 0; ++i) {
                usleep(100);
            }
        }
    }

private:
    struct Helper {
        explicit Helper(Pool* pool) : thread(&Pool::help, pool, this) {}
        pid_t id = 0;
        bool stop = false;
        std::thread thread;
    };

    void offer(Job& job) {
        std::lock_guard guard(lock_);
        try {
            while (helpers_.size() < job.workers - 1) helpers_.emplace_back(this);
        } catch (const std::system_error&) {
            // The launch goes ahead with the threads that there are.
        }
        ++jobs_;
        open_.push_back(&job);
        for (unsigned i = 1; i < job.workers; ++i) offered_.notify_one();
    }

    void help(Helper* self) {
        self->id = syscall(SYS_gettid);
        pthread_setname_np(pthread_self(), "cunest-cpu");
        std::unique_lock guard(lock_);
        for (;;) {
            offered_.wait(guard, [&] { return self->stop || !open_.empty(); });
            if (self->stop) return;
            Job& job = *open_.front();
            const unsigned index = job.joined++;
            if (job.joined == job.workers) open_.remove(&job);
            ++job.helping;
            guard.unlock();
            Worker::own().work(job.launch, index, job.workers);
            guard.lock();
            if (--job.helping == 0) finished_.notify_all();
        }
    }

    std::mutex lock_;
    std::condition_variable offered_, finished_;
    std::list<Job*> open_;  // the jobs that want more helpers
    std::list<Helper> helpers_;
    unsigned jobs_ = 0;
};

// Never destroyed, since its threads outlive `main`. The child of a fork has none of them, and
// starts a new pool.
Pool* pool = [] {
    pthread_atfork([] { pool->stop_if_idle(); }, nullptr, [] { pool = new Pool; });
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
