#include "races.hpp"

#include <sched.h>

#include <chrono>

namespace cunest::cpu {
namespace {

// Past these, an access is taken to be ordered.
constexpr std::size_t kMostFences = 1 << 20, kMostFencesSearched = 4096, kMostDoubts = 4096;

// A worker's waits for the stores of others, in one launch.
constexpr unsigned kMostWaits = 8;
constexpr std::chrono::milliseconds kLongestWait{20};

constexpr Word kWho = Stamp::kTick - (Word(1) << Stamp::kThreadShift);

// The bytes that differ, as in a stamp.
Word bytes_changed(unsigned a, unsigned b) {
    Word bits = 0;
    for (unsigned i = 0; i < 4; ++i) bits |= Word(((a ^ b) >> 8 * i & 255) != 0) << i;
    return bits;
}

void raise_to(std::atomic<Word>& most, Word value) {
    for (Word seen = most; seen < value && !most.compare_exchange_weak(seen, value);) {
    }
}

// Workers share the flag's cache line, so they must not keep storing to it.
void set_once(std::atomic<bool>& flag) {
    if (!flag) flag = true;
}

// A worker keeps its records of shared memory from one launch to the next.
void cover(Records& records, Extent extent, bool is_new_era) {
    if (extent.size / 4 + 2 > records.words) records.release(), records = Records::reserve(extent);
    if (is_new_era) records.forget_all();
    if (records.stamps) static_cast<Extent&>(records) = extent;
}

}  // namespace

BinaryRecords& records_of(const Binary& binary) {
    std::call_once(binary.is_watched,
                   [&] { binary.records = std::make_shared<BinaryRecords>(binary.extent); });
    return *binary.records;
}

const Records& arena_records(Extent arena) {
    static const Records none;
    if (!arena.size) return none;
    static const Records records = Records::reserve(arena);
    return records;
}

Word Timeline::begin(void (*forget)()) {
    std::lock_guard guard(lock_);
    if (running_++ == 0 && latest_ > Stamp::kLastTick / 2) forget(), latest_ = 0, ++era_;
    return latest_ == Stamp::kLastTick ? latest_.load() : latest_ += Stamp::kTick;
}

void Timeline::reach(Word time) { raise_to(latest_, time); }

LaunchRaces::LaunchRaces(const Binary& binary, Word floor, Word start)
    : binary_(records_of(binary)), floor_(floor), start_(start) {
    const Word era = timeline().era();
    if (binary_.era.exchange(era) != era) binary_.variables.forget_all();
}

// ---- Time ---------------------------------------------------------------------------------------

void Races::begin_launch(Worker& worker, const SharedMemory& shared) {
    worker_ = &worker, launch_ = worker.launch().races, binary_ = worker.launch().binary;
    heap_depth_ = worker.builtins().heap_depth, sites_ = &launch_->binary_.sites;
    const bool is_new_era = std::exchange(era_, timeline().era()) != timeline().era();
    if (is_new_era) now_ = 0, std::memset(warps_, 0, sizeof(warps_));
    cover(statics_, shared.statics, is_new_era), cover(dynamic_, shared.dynamic, is_new_era);
    // Nests order their launches in ways that the runtime's streams do not show.
    regions_[0] = {launch_->memory, launch_->floor_},
    regions_[1] = {launch_->arena, launch_->start_};
    regions_[2] = {statics_, 0}, regions_[3] = {dynamic_, 0};
    regions_[4] = {launch_->binary_.variables, launch_->floor_};
    grid_time_ = launch_->start_, operations_asked_ = 0;
    now_ = std::max(Stamp{now_}.time(), grid_time_) | Word(worker.index()) << Stamp::kWorkerShift;
    watched_ = 0, doubts_.clear(), waits_left_ = kMostWaits;
    std::lock_guard guard(launch_->lock_);
    log_ = launch_->owned_.emplace_back(std::make_unique<LaunchRaces::Log>()).get();
    launch_->logs_[worker.index()] = log_;
}

void Races::end_launch() {
    log_->running = 0;
    timeline().reach(Stamp{now_}.time());
}

// A worker that runs out of ticks looks no further in this launch.
void Races::tick() {
    if (now_ < Stamp::kLastTick) now_ += Stamp::kTick;
    for (std::size_t i = 0; now_ >= Stamp::kLastTick && i < std::size(regions_); ++i) {
        regions_[i].size = 0;
    }
}

void Races::begin_block() {
    const std::size_t warps = (worker_->launch().threads() + kWarpSize - 1) / kWarpSize;
    std::fill_n(acquired_, warps, 0), std::fill_n(after_fence_, warps, 0);
    thread_ = 0, next_write_ = 0;
    barrier();
    block_time_ = barrier_time_;
    std::lock_guard guard(log_->lock);
    log_->blocks.emplace_back(block_time_, *worker_->builtins().block);
}

void Races::run(unsigned thread) {
    if (next_write_) after_fence_[thread_ / kWarpSize] |= 1u << thread_ % kWarpSize;
    thread_ = thread, next_read_ = next_write_ = 0;
    if (unsigned& lanes = after_fence_[thread / kWarpSize]; lanes >> thread % kWarpSize & 1) {
        lanes &= ~(1u << thread % kWarpSize), next_write_ = Stamp::kAfterFence;
    }
    now_ = now_ >> Stamp::kWorkerShift << Stamp::kWorkerShift | Word(thread) << Stamp::kThreadShift;
    log_->running.store(now_, std::memory_order_release);
}

void Races::barrier() {
    tick();
    regions_[2].floor = regions_[3].floor = barrier_time_ = Stamp{now_}.time();
    unsigned* const end = acquired_ + (worker_->launch().threads() + kWarpSize - 1) / kWarpSize;
    if (std::any_of(acquired_, end, [](unsigned lanes) { return lanes; })) {
        std::fill(acquired_, end, ~0u);
    }
}

void Races::sync_warp(unsigned warp, unsigned lanes) {
    tick();
    WarpClock& clock = warps_[warp];
    if (acquired_[warp] & lanes) acquired_[warp] |= lanes;
    if (lanes == ~0u) return void(clock.all = Stamp{now_}.time());
    Word known[kWarpSize]{};
    for (unsigned rest = lanes; rest; rest &= rest - 1) {
        const Word* own = clock.known[__builtin_ctz(rest)];
        for (unsigned i = 0; i < kWarpSize; ++i) known[i] = std::max(known[i], own[i]);
        known[__builtin_ctz(rest)] = Stamp{now_}.time();
    }
    for (unsigned rest = lanes; rest; rest &= rest - 1) {
        std::copy_n(known, kWarpSize, clock.known[__builtin_ctz(rest)]);
    }
}

void Races::fence(Scope scope) {
    if (*heap_depth_) return;
    settle(), tick();
    next_write_ = Stamp::kAfterFence;
    if (scope == Scope::kSystem) launch_->fenced_system = true;
    const WarpClock& clock = warps_[thread_ / kWarpSize];
    const Word synced = std::max(clock.all, clock.known[thread_ % kWarpSize][thread_ % kWarpSize]);
    std::lock_guard guard(log_->lock);
    if (log_->fences.size() == kMostFences) return;
    log_->fences.push_back(
        {Stamp{now_}.time(), barrier_time_, synced, thread_, scope != Scope::kBlock});
}

void Races::note_system_atomic() { set_once(launch_->has_system_atomics); }

void Races::reach_grid(Word round) {
    raise_to(launch_->grid_times_[round % 2], Stamp{now_}.time());
}

void Races::pass_grid(Word round) {
    now_ = launch_->grid_times_[round % 2] | (now_ & kWho);
    barrier();
    grid_time_ = barrier_time_;
}

// ---- Order --------------------------------------------------------------------------------------

bool Races::is_own_block(Stamp stamp) const {
    return stamp.bits >= block_time_ && stamp.worker() == worker_->index();
}

bool Races::is_ordered(const Region& region, Stamp earlier) {
    if (is_past(earlier.bits, region.floor)) return true;
    if (earlier.bits < launch_->start_) return follows_operation(earlier);
    if (earlier.bits < grid_time_) return true;
    const unsigned warp = thread_ / kWarpSize, lane = thread_ % kWarpSize;
    if (is_own_block(earlier) && earlier.thread() / kWarpSize == warp) {
        const WarpClock& clock = warps_[warp];
        if (earlier.bits < std::max(clock.all, clock.known[lane][earlier.thread() % kWarpSize])) {
            return true;
        }
    }
    if (!has_acquired()) acquire_changed_flags();
    return has_acquired() && is_fenced(earlier);
}

bool Races::follows_operation(Stamp earlier) {
    for (std::size_t i = 0; i < std::min(operations_asked_, std::size(operations_)); ++i) {
        if (operations_[i].times.holds(earlier.bits)) return operations_[i].is_ordered;
    }
    EarlierOperation& oldest = operations_[operations_asked_++ % std::size(operations_)];
    oldest = earlier_operation(earlier.time());
    return oldest.is_ordered;
}

bool Races::is_fenced(Stamp earlier) {
    LaunchRaces::Log* log = launch_->logs_[earlier.worker()];
    if (!log) return true;  // a launch of another host thread
    std::lock_guard guard(log->lock);
    const Word time = earlier.time();
    const auto next_block = std::partition_point(log->blocks.begin(), log->blocks.end(),
                                                 [&](auto& block) { return block.first <= time; });
    auto fence = std::partition_point(log->fences.begin(), log->fences.end(),
                                      [&](auto& each) { return each.time <= time; });
    bool is_released = false;  // a fence has made it visible, though perhaps only to its block
    for (std::size_t count = 0; fence != log->fences.end(); ++fence, ++count) {
        if (next_block != log->blocks.end() && fence->time >= next_block->first) return false;
        is_released |=
            fence->thread == earlier.thread() || time < fence->barrier ||
            (fence->thread / kWarpSize == earlier.thread() / kWarpSize && time < fence->warp);
        if (is_released && (fence->for_device || is_own_block(earlier))) return true;
        if (count == kMostFencesSearched) return true;
    }
    return log->fences.size() == kMostFences;
}

// Whether two accesses that nothing orders are how threads signal to each other.
bool Races::is_idiom(Stamp now, bool writes, Stamp earlier, bool wrote) {
    if (now.is_atomic() && earlier.is_atomic()) return true;
    if ((now.is_atomic() && !writes) || (earlier.is_atomic() && !wrote)) return true;
    if (earlier.bits < launch_->start_) return false;
    if (wrote && earlier.bits & Stamp::kAfterFence && (!writes || now.is_atomic())) {
        return acquire(), true;
    }
    if (writes && now.bits & Stamp::kAfterFence && (!wrote || earlier.is_atomic())) return true;
    if (now.is_atomic()) return !wrote && launch_->peeks_[earlier.site()];
    const bool is_other_worker = earlier.worker() != now.worker();
    // Another worker's store of the same value may fall between this block's store and its read.
    if (!earlier.is_atomic())
        return !writes && is_other_worker && launch_->repeats_[earlier.site()];
    if (!writes && launch_->peeks_[now.site()]) return true;
    // Hooks run before their atomics, so this thread's own may have been the last after all.
    return is_other_worker && has_acquired();
}

void Races::compare(const Region& region, Address p, Stamp now, bool writes, Stamp earlier,
                    bool wrote) {
    if (!now.overlaps(earlier) || is_idiom(now, writes, earlier, wrote)) return;
    if (is_ordered(region, earlier)) return;
    if (!writes && earlier.is_atomic() && doubts_.size() < kWatched) {
        return doubts_.push_back({p, now, earlier, false, 0});
    }
    report(p, now, writes, earlier, wrote);
}

void Races::report(Address p, Stamp now, bool writes, Stamp earlier, bool wrote) {
    const Index size = worker_->launch().block;
    const auto side = [&](Stamp stamp, bool is_write) {
        const unsigned thread = stamp.thread(), row = thread / size.x;
        return Race::Side{sites_->site(stamp.site()),
                          is_write,
                          stamp.is_atomic(),
                          {thread % size.x, row % size.y, row / size.y},
                          *worker_->builtins().block};
    };
    Race race{(p & ~3) + __builtin_ctz(now.bits & earlier.bits), side(now, writes),
              side(earlier, wrote), std::nullopt};
    // The table has the callers of a site's first use, and the stack has those of this one.
    if (!is_late_ || !race.now.site) race.now.site = site_here(*binary_);
    if (earlier.bits < launch_->start_) {
        race.earlier_time = earlier.time();
    } else if (LaunchRaces::Log* log = launch_->logs_[earlier.worker()]) {
        std::lock_guard guard(log->lock);
        const auto next = std::partition_point(log->blocks.begin(), log->blocks.end(),
                                               [&](auto& b) { return b.first <= earlier.time(); });
        if (next != log->blocks.begin()) race.earlier.block = next[-1].second;
    }
    report_race(race);
}

// ---- Accesses -----------------------------------------------------------------------------------

// Two reads are kept: the latest, and the unordered one from furthest away. The distance is 1
// within a warp, 2 within a block, 3 within the grid, and 4 from another stream.
void Races::add_read(const Region& region, volatile Word* at, Stamp now, Stamp last) {
    const auto distance = [&](Stamp stamp) {
        if (stamp.is_atomic() || is_past(stamp.bits, region.floor)) return 0;
        if (is_own_block(stamp)) return stamp.thread() / kWarpSize == thread_ / kWarpSize ? 1 : 2;
        return stamp.bits >= grid_time_ ? 3 : is_ordered(region, stamp) ? 0 : 4;
    };
    if (now.is_atomic()) return;
    if (const int far = distance(last)) {
        if (far >= distance({at[region.words]})) at[region.words] = last.bits & ~Stamp::kSpread;
        const bool is_whole = (now.bits & at[region.words] & Stamp::kBytes) == Stamp::kBytes;
        // Each reader of a flag has to see the flag's store, since that is how it acquires.
        const bool is_flag = *(at - region.words) & Stamp::kAfterFence;
        if (far == 3 && is_whole && !is_flag) now.bits |= Stamp::kSpread;
    }
    // A thread that reads a word byte by byte has read all of it.
    const bool is_same = (last.bits ^ now.bits) >> Stamp::kThreadShift == 0 && !last.is_atomic();
    *at = now.bits | (is_same ? last.bits & Stamp::kBytes : 0);
}

// Whether that store has happened. A hook comes before its store, so another worker's is sure only
// once its thread has stopped running. Most threads do so within microseconds.
bool Races::await_store(Stamp written) {
    if (written.bits < launch_->start_ || written.worker() == worker_->index()) return true;
    const LaunchRaces::Log* log = launch_->logs_[written.worker()];
    const auto is_running = [&] {
        const Word running = log ? log->running.load() : 0;
        return running && !((running ^ written.bits) & kWho) &&
               running <= written.time() + Stamp::kTick;
    };
    if (!is_running()) return true;
    if (!waits_left_) return false;
    --waits_left_;
    const auto end = std::chrono::steady_clock::now() + kLongestWait;
    while (is_running()) {
        if (std::chrono::steady_clock::now() > end) return waits_left_ = 0, false;
        sched_yield();
    }
    return true;
}

void Races::write_among_others(const Region& region, Address p, Stamp now) {
    volatile Word* const at = region.at(p);
    const Stamp written{*at};
    // A thread that has waited for a flag may store to it, as in a ticket lock. If the flag is
    // another worker's, the hook of this thread's atomic may have come just before it.
    const bool replaces_flag = written.bits >= grid_time_ && written.bits & Stamp::kAfterFence &&
                               has_acquired() &&
                               (at[region.words] >= grid_time_ || written.worker() != now.worker());
    if (now.overlaps(written) && !replaces_flag && !is_idiom(now, true, written, true) &&
        !is_ordered(region, written)) {
        // Stores of one value are no fault, nor are their threads' reads of it.
        if (now.is_atomic() || written.is_atomic()) {
            report(p, now, true, written, true);
        } else {
            set_once(launch_->repeats_[now.site()]);
            if (doubts_.size() < kMostDoubts && await_store(written)) {
                doubts_.push_back({p, now, written, true, word_at(p)});
            }
        }
    } else {
        for (const std::size_t plane : {Records::kRead, Records::kOtherRead}) {
            const Word read = at[plane * region.words];
            const bool was_write = (read & Stamp::kWasWrite) == Stamp::kWasWrite;
            const Word flags = was_write ? Stamp::kWasWrite : Stamp::kSpread;
            if (read >= region.floor && !(was_write && !now.is_atomic())) {
                compare(region, p, now, true, {read & ~flags}, was_write);
            }
        }
    }
    *at = now.bits;
    if (now.bits & Stamp::kAfterFence) {
        const Word last = at[region.words];
        if ((last & Stamp::kWasWrite) == Stamp::kSpread) at[region.words] = last & ~Stamp::kSpread;
    }
}

void Races::changed(const Watched& watched) {
    const auto& [p, region, stamp, value] = watched;
    const Word bytes = bytes_changed(value, word_at(p)) & stamp;
    const Stamp written{*region->at(p)};
    // Other workers' atomics change a word that is polled or peeked at, after their hooks have run.
    if (!bytes || stamp & Stamp::kAtomic || launch_->peeks_[Stamp{stamp}.site()]) return;
    // The store had a hook after all, or is another worker's.
    if (written.bits >= grid_time_ && written.worker() != worker_->index()) {
        if (written.bits & Stamp::kAfterFence) acquire();
        return;
    }
    if (written.bits >> Stamp::kThreadShift == now_ >> Stamp::kThreadShift && written.bits & bytes)
        return;
    is_late_ = true;
    write_among_others(*region, p, {stamp | std::exchange(next_write_, 0)});
    is_late_ = false;
}

// A loop may see another worker's flag with no hook after that store: the compiler gives only its
// first load one, and a hook comes before its load. `changed` does the same for older watches.
void Races::acquire_changed_flags() {
    for (Word i = 0; i < std::min<Word>(watched_, kWatched); ++i) {
        const Watched& each = watches_[i];
        const Stamp written{*each.region->at(each.p)};
        if (written.bits >= grid_time_ && written.worker() != worker_->index() &&
            written.bits & Stamp::kAfterFence && word_at(each.p) != each.value) {
            acquire();
        }
    }
}

void Races::settle_all() {
    const Word count = std::min<Word>(std::exchange(watched_, 0), kWatched);
    for (const Watched* each = watches_; each < watches_ + count; ++each) {
        if (word_at(each->p) != each->value) changed(*each);
    }
    is_late_ = true;
    for (const auto& [p, now, earlier, both_write, value] : doubts_) {
        const bool is_fault = both_write
                                  ? bytes_changed(value, word_at(p)) & now.bits & earlier.bits
                                  : !launch_->peeks_[now.site()];
        if (is_fault) report(p, now, both_write, earlier, true);
    }
    doubts_.clear(), is_late_ = false;
}

void Races::access(Extent range, bool writes, bool is_atomic, Word key) {
    if (*heap_depth_) return;
    if (is_atomic) {
        for (Word i = 0; i < std::min<Word>(watched_, kWatched); ++i) {
            if (range.holds(watches_[i].p))
                set_once(launch_->peeks_[Stamp{watches_[i].stamp}.site()]);
        }
        settle(), acquire();
    }
    const Region* region = region_of(range.start);
    if (!region || !region->holds(range.start, range.size)) return;
    const Word stamp = writes ? stamp_for<true>(key) : stamp_for<false>(key);
    Records::for_each_word(range, [&](Address p, Word bytes) {
        bytes |= is_atomic * Stamp::kAtomic;
        volatile Word* const at = region->at(p);
        const Word written = *at;
        // The atomics of other threads must still come after a plain store that this one replaces.
        if (is_atomic && writes && written >= std::max(region->floor, grid_time_) &&
            !(written & (Stamp::kAtomic | Stamp::kAfterFence))) {
            at[region->words] = written | Stamp::kWasWrite;
        }
        writes ? write(*region, p, stamp | bytes) : read(*region, p, stamp | bytes);
    });
    if (is_atomic) watched_ = 0;
}

void Races::forget(Extent block) {
    for (const Region& region : regions_) {
        if (region.holds(block.start)) region.forget(block);
    }
}

}  // namespace cunest::cpu
