// Finds two accesses of one launch that nothing orders, whichever of them ran first.
//
// Barriers and warp operations are followed exactly. Fences are not told apart: an access counts as
// ordered if its thread fenced afterwards, and the later thread has made an atomic access or read a
// flag. On either side, a thread that synchronised with that one may have done so in its place.
// That misses some races, and invents none.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "records.hpp"
#include "shared.hpp"
#include "traces.hpp"

namespace cunest::cpu {

// What a binary needs once its kernels are watched.
struct BinaryRecords {
    explicit BinaryRecords(Extent extent) : variables(Records::reserve(extent)) {}
    ~BinaryRecords() { variables.release(); }

    const Records variables;
    SiteTable sites;
    std::atomic<Word> era{0};
};

BinaryRecords& records_of(const Binary& binary);
// The process has one arena, which never moves.
const Records& arena_records(Extent arena);

// Gives out the times of launches and copies, and starts again when the stamps run out of ticks.
class Timeline {
public:
    // `forget` clears all records, if this operation begins a new era.
    Word begin(void (*forget)());
    void reach(Word time);
    void end() { --running_; }
    Word era() const { return era_; }

private:
    std::mutex lock_;
    std::atomic<Word> latest_{0}, era_{0}, running_{0};
};

inline Timeline& timeline() { return forever<Timeline>(); }

struct Race {
    struct Side {
        const Site* site;
        bool writes, is_atomic;
        Index thread, block;  // only within a launch
    };

    Address p;
    Side now, earlier;
    std::optional<Word> earlier_time;  // only if that access was not of this launch
};

// A launch or copy that was issued before the running one.
struct EarlierOperation {
    Extent times;
    bool is_ordered;  // it has ended by the time that the running one starts
};

// What the workers of one launch share.
class LaunchRaces {
public:
    // Stamps before `floor` are ordered before the launch, which begins at `start`.
    LaunchRaces(const Binary& binary, Word floor, Word start);

    Records memory, arena;  // of the runtime's allocations, and of cunest's heap
    std::atomic<bool> fenced_system{false}, has_system_atomics{false};

private:
    friend class Races;

    struct Fence {
        Word time, barrier, warp;  // of the fence, and of its thread's last barrier and warp sync
        unsigned thread;
        bool for_device;
    };

    struct alignas(64) Log {
        std::atomic<Word> running{0};  // the stamp of the worker's thread
        std::mutex lock;
        std::vector<std::pair<Word, Index>> blocks;  // with the times at which they began
        std::vector<Fence> fences;
    };

    BinaryRecords& binary_;
    const Word floor_, start_;
    std::atomic<Word> grid_times_[2]{};  // a quick block may be a round ahead
    std::atomic<Log*> logs_[256]{};
    std::vector<std::unique_ptr<Log>> owned_;
    std::mutex lock_;
    // By site. A peek is a plain read that its thread follows with an atomic on the same word, as
    // before a compare-and-swap loop.
    std::atomic<bool> peeks_[Stamp::kSites]{};
    // By site: stores that replaced another thread's with nothing to order the two. Unless that is
    // reported, they store one same value.
    std::atomic<bool> repeats_[Stamp::kSites]{};
};

// One worker's part.
class Races final : public Watcher {
public:
    ~Races() { statics_.release(), dynamic_.release(); }

    void begin_launch(Worker& worker, const SharedMemory& shared);
    void begin_block();
    void end_launch();

    void run(unsigned thread) override;
    void stop() override { settle(); }
    void barrier() override;
    void sync_warp(unsigned warp, unsigned lanes) override;
    void fence(Scope scope);
    void note_system_atomic();
    void poll() override { next_read_ = Stamp::kAtomic, acquire(); }
    void reach_grid(Word round) override;
    void pass_grid(Word round) override;

    // `key` tells the place in the code from all others.
    template <std::size_t kBytes, bool kWrite>
    __attribute__((always_inline)) void access(Address p, Word key) {
        const Region* region = region_of(p);
        if (!region) return;
        constexpr Word kAll = (1 << std::min<std::size_t>(kBytes, 4)) - 1;
        const Word stamp = stamp_for<kWrite>(key) | kAll << (kBytes < 4 ? p % 4 : 0);
        for (std::size_t at = 0; at < kBytes; at += 4) {
            kWrite ? write(*region, p + at, stamp) : read(*region, p + at, stamp);
        }
    }
    void access(Extent range, bool writes, bool is_atomic, Word key);

    // Records the stores that had no hook, and reports the doubts that still stand. It must come
    // before the thread waits, fences or frees a block.
    void settle() {
        if (watched_ || !doubts_.empty()) settle_all();
    }
    // For a block that has just been allocated.
    void forget(Extent block);

private:
    struct Region : Records {
        Word floor;  // earlier stamps are ordered before the running thread
    };

    // The compiler gives no hook to a store if it has just given one to a load from the same
    // address. So the latest words that a thread read are watched, and a change counts as its
    // store. There are enough for a 27-point stencil.
    struct Watched {
        Address p;
        const Region* region;
        Word stamp;
        unsigned value;
    };
    static constexpr unsigned kWatched = 32;

    // A conflict that the thread's next steps may still excuse.
    struct Doubt {
        Address p;
        Stamp now, earlier;
        bool both_write;  // excused if `value` is still there; otherwise if the read is a peek
        unsigned value;
    };

    struct WarpClock {
        Word all;                          // the last sync of the whole warp
        Word known[kWarpSize][kWarpSize];  // [a][b]: lane b's accesses before then precede a's
    };

    static unsigned word_at(Address p) { return *reinterpret_cast<volatile unsigned*>(p & ~3); }

    const Region* region_of(Address p) const {
        for (const Region& region : regions_) {
            if (region.holds(p)) return *heap_depth_ ? nullptr : &region;
        }
        return nullptr;
    }

    template <bool kWrite>
    Word stamp_for(Word key) {
        const Word site = sites_->number(key, [this] { return site_here(*binary_); });
        return now_ | site << Stamp::kSiteShift |
               std::exchange(kWrite ? next_write_ : next_read_, 0);
    }

    // A quick test that is enough for most stamps. `is_ordered` has the whole answer.
    bool is_past(Word stamp, Word floor) const {
        if (stamp < floor) return true;
        const Word other = (stamp ^ now_) & (Stamp::kTick - 1);
        return stamp >= block_time_ && other < Word(1) << Stamp::kWorkerShift &&
               (stamp < barrier_time_ || other < Word(1) << Stamp::kThreadShift);
    }

    __attribute__((always_inline)) void read(const Region& region, Address p, Word stamp) {
        volatile Word* const at = region.at(p);
        const Word last = at[region.words];
        if ((last & Stamp::kWasWrite) != Stamp::kSpread || last < grid_time_) {
            if (const Word written = *at; !is_past(written, region.floor)) {
                compare(region, p, {stamp}, false, {written}, true);
            }
            if (last < region.floor) {
                at[region.words] = stamp;
            } else {
                add_read(region, at + region.words, {stamp}, {last});
            }
        }
        Watched& slot = watches_[watched_++ % kWatched];
        if (watched_ > kWatched && word_at(slot.p) != slot.value) changed(slot);
        slot = {p, &region, stamp, word_at(p)};
    }

    __attribute__((always_inline)) void write(const Region& region, Address p, Word stamp) {
        volatile Word* const at = region.at(p);
        const Word last = at[region.words];
        // The second read is never later than the first.
        if (is_past(*at, region.floor) &&
            (last < region.floor ||
             (is_past(last, region.floor) && at[2 * region.words] < region.floor))) {
            *at = stamp;
        } else {
            write_among_others(region, p, {stamp});
        }
    }

    void add_read(const Region& region, volatile Word* at, Stamp now, Stamp last);
    bool await_store(Stamp written);
    void write_among_others(const Region& region, Address p, Stamp now);
    void changed(const Watched& watched);
    void acquire_changed_flags();
    void settle_all();
    void tick();
    void acquire() { acquired_[thread_ / kWarpSize] |= 1u << thread_ % kWarpSize; }
    bool has_acquired() const { return acquired_[thread_ / kWarpSize] >> thread_ % kWarpSize & 1; }

    bool is_own_block(Stamp stamp) const;
    bool is_ordered(const Region& region, Stamp earlier);
    bool follows_operation(Stamp earlier);
    bool is_fenced(Stamp earlier);
    bool is_idiom(Stamp now, bool writes, Stamp earlier, bool wrote);
    void compare(const Region& region, Address p, Stamp now, bool writes, Stamp earlier,
                 bool wrote);
    void report(Address p, Stamp now, bool writes, Stamp earlier, bool wrote);

    Region regions_[5];  // the runtime's memory, the arena, shared memory twice, and variables
    Word now_ = 0;       // the running thread's stamp
    Word next_read_ = 0, next_write_ = 0;  // flags for its next stamp of each kind
    Word grid_time_ = 0, block_time_ = 0, barrier_time_ = 0;
    const int* heap_depth_;
    SiteTable* sites_;
    const Binary* binary_;
    Word watched_ = 0;
    Watched watches_[kWatched];
    std::vector<Doubt> doubts_;
    unsigned waits_left_ = 0;  // in `await_store`
    bool is_late_ = false;     // `settle` is at work, so the stack does not show the access's site

    Worker* worker_;
    LaunchRaces* launch_;
    LaunchRaces::Log* log_;
    unsigned thread_ = 0;
    Word era_ = 0;
    Records statics_, dynamic_;
    // The latest answers of `earlier_operation`, which takes a lock. A word has up to three stamps,
    // and a kernel uses several arrays.
    EarlierOperation operations_[16];
    std::size_t operations_asked_ = 0;
    // A bit for each lane. A thread has acquired once it, or one that it has synchronised with, has
    // made an atomic access or read a flag. `after_fence_` keeps `next_write_` while it waits.
    unsigned acquired_[kMaxThreads / kWarpSize], after_fence_[kMaxThreads / kWarpSize];
    WarpClock warps_[kMaxThreads / kWarpSize]{};
};

// Null unless this thread is running a kernel whose races are looked for.
inline thread_local Races* races = nullptr;

// ---- Defined by nests.cpp for modules, and by runtime/order.cpp for programs ----

EarlierOperation earlier_operation(Word time);
void report_race(const Race& race);

}  // namespace cunest::cpu
