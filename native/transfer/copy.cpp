#include "copy.hpp"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <system_error>
#include <thread>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace cunest::transfer {
namespace {

using std::size_t;

constexpr size_t kPiece = 128 * 1024;
constexpr size_t kWorthSharing = 512 * 1024;
constexpr int kMostThreads = 12;
// Longer than the gap between two copies of one transfer, so that helpers sleep only after it.
constexpr std::chrono::microseconds kLinger{500};

void relax() {
#ifdef __SSE2__
    _mm_pause();
#else
    std::this_thread::yield();
#endif
}

// Stores that pass the cache by: this core will not read the target, so need not load it first.
void stream(char* target, const char* source, size_t bytes) {
    size_t done = 0;
#ifdef __SSE2__
    done = std::min(bytes, -reinterpret_cast<std::uintptr_t>(target) % 64);
    std::memcpy(target, source, done);
    for (; done + 64 <= bytes; done += 64) {
        const auto* from = reinterpret_cast<const __m128i*>(source + done);
        auto* to = reinterpret_cast<__m128i*>(target + done);
        _mm_prefetch(source + done + 1024, _MM_HINT_T0);
        for (int i = 0; i < 4; ++i) _mm_stream_si128(to + i, _mm_loadu_si128(from + i));
    }
    _mm_sfence();
#endif
    std::memcpy(target + done, source + done, bytes - done);
}

int usable_cores() {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

// Never destroyed: its threads sleep until the process ends.
class Crew {
public:
    Crew() {
        // Signals must go to threads that run Python.
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        try {
            const int threads = std::min(kMostThreads, (usable_cores() * 3 + 3) / 4);
            for (int i = 1; i < threads; ++i) std::thread([this] { serve(); }).detach();
        } catch (const std::system_error&) {
            // The caller takes the pieces that no helper does.
        }
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
    }

    bool try_copy(char* target, const char* source, size_t bytes) {
        const std::unique_lock<std::mutex> turn(turn_, std::try_to_lock);
        if (!turn) return false;
        target_ = target, source_ = source, bytes_ = bytes;
        const long pieces = long((bytes + kPiece - 1) / kPiece);
        unfinished_ = pieces;
        unclaimed_ = pieces;
        if (sleepers_ > 0) {
            const std::lock_guard<std::mutex> lock(mutex_);
            wake_.notify_all();
        }
        work();
        for (int spins = 0; unfinished_ > 0; ++spins) {
            spins < 4096 ? relax() : std::this_thread::yield();
        }
        return true;
    }

    const pid_t process = getpid();

private:
    // The job's fields are read only after a claim, and change only once every claim is finished.
    void work() {
        for (long left = unclaimed_; left > 0;) {
            if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
            const size_t at = size_t(left - 1) * kPiece;
            stream(target_ + at, source_ + at, std::min(kPiece, bytes_ - at));
            --unfinished_;
            left = unclaimed_;
        }
    }

    [[noreturn]] void serve() {
        for (;;) {
            work();
            const auto until = std::chrono::steady_clock::now() + kLinger;
            while (unclaimed_ == 0 && std::chrono::steady_clock::now() < until) relax();
            if (unclaimed_ > 0) continue;
            std::unique_lock<std::mutex> lock(mutex_);
            ++sleepers_;
            wake_.wait(lock, [this] { return unclaimed_ > 0; });
            --sleepers_;
        }
    }

    std::mutex turn_, mutex_;
    std::condition_variable wake_;
    std::atomic<long> unclaimed_{0}, unfinished_{0}, sleepers_{0};
    char* target_ = nullptr;
    const char* source_ = nullptr;
    size_t bytes_ = 0;
};

// Threads do not survive `fork`, so a child starts its own.
Crew& crew() {
    static std::atomic<Crew*> current{nullptr};
    Crew* found = current;
    if (!found || found->process != getpid()) current = found = new Crew;
    return *found;
}

}  // namespace

void copy_in_parallel(char* target, const char* source, size_t bytes) {
    if (bytes < kWorthSharing || !crew().try_copy(target, source, bytes)) {
        std::memcpy(target, source, bytes);
    }
}

}  // namespace cunest::transfer
