#include "parallel_copy.hpp"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <system_error>

#include "core/thread.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace cunest::core {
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

}  // namespace

void ParallelCopy::copy(char* target, const char* source, size_t bytes) {
    if (bytes < kWorthSharing) return (void)std::memcpy(target, source, bytes);
    const auto copy_piece = [=](size_t piece) {
        const size_t at = piece * kPiece;
        stream(target + at, source + at, std::min(kPiece, bytes - at));
    };
    share((bytes + kPiece - 1) / kPiece, std::ref(copy_piece));
}

void ParallelCopy::share(size_t pieces, const std::function<void(size_t)>& copy_piece) {
    std::unique_lock turn(turn_, std::defer_lock);
    if (pieces < kWorthSharing / kPiece || !turn.try_lock()) {
        for (size_t piece = 0; piece < pieces; ++piece) copy_piece(piece);
        return;
    }
    if (helpers_.empty()) start();
    copy_piece_ = &copy_piece;
    unfinished_ = pieces;
    unclaimed_ = pieces;
    if (sleepers_ > 0) {
        const std::lock_guard lock(mutex_);
        wake_.notify_all();
    }
    work();
    for (int spins = 0; unfinished_ > 0; ++spins) {
        spins < 4096 ? relax() : std::this_thread::yield();
    }
}

void ParallelCopy::start() {
    stopping_ = false;
    try {
        const int threads = std::min(kMostThreads, (usable_cores() * 3 + 3) / 4);
        helpers_.reserve(threads);
        for (int i = 1; i < threads; ++i) {
            helpers_.push_back(start_thread("cunest-copy", [this] { serve(); }));
        }
    } catch (const std::system_error&) {
        // The caller takes the pieces that no helper does.
    }
}

void ParallelCopy::stop() {
    const std::unique_lock turn(turn_, std::try_to_lock);
    if (!turn) return;
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& helper : helpers_) helper.join();
    helpers_.clear();
}

// The job is read only after a claim, and changes only once every claim is finished.
void ParallelCopy::work() {
    for (long left = unclaimed_; left > 0;) {
        if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
        (*copy_piece_)(left - 1);
        --unfinished_;
        left = unclaimed_;
    }
}

void ParallelCopy::serve() {
    while (!stopping_) {
        work();
        const auto until = std::chrono::steady_clock::now() + kLinger;
        while (unclaimed_ == 0 && std::chrono::steady_clock::now() < until) relax();
        if (unclaimed_ > 0) continue;
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, [this] { return unclaimed_ > 0 || stopping_; });
        --sleepers_;
    }
}

}  // namespace cunest::core
