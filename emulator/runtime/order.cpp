#include "order.hpp"

#include <deque>
#include <set>

#include "findings.hpp"
#include "hosted.hpp"
#include "image.hpp"
#include "memory.hpp"

namespace cunest::cpu {
namespace program {

std::atomic<Word> first_pending{~Word(0)};

namespace {

// Older ones count as ended.
constexpr std::size_t kMostPending = 1 << 18;

struct Issued {
    Word start;
    cudaStream_t stream;
    const char* name;
    const Site* site;
    bool is_kernel;
    bool signals_host = false;  // it used __threadfence_system, so the host may be polling
    bool has_system_atomics = false;
};

struct Order {
    std::recursive_mutex lock;
    std::deque<Issued> issued;                         // from the first that is pending on
    std::map<cudaStream_t, std::deque<Word>> pending;  // their starts; none is empty
    std::map<cudaStream_t, StreamTimes> clocks;
    std::set<cudaStream_t> non_blocking;
    StreamTimes running;  // what the running operation comes after

    Issued* find(Word time, Word* end = nullptr) {
        const auto next = std::partition_point(issued.begin(), issued.end(),
                                               [&](auto& each) { return each.start <= time; });
        if (end) *end = next == issued.end() ? Stamp::kLastTick : next->start;
        return next == issued.begin() ? nullptr : &next[-1];
    }

    bool has_ended(const Issued& operation, const StreamTimes& clock) const {
        const auto starts = pending.find(operation.stream);
        if (starts == pending.end() || operation.start < starts->second.front()) return true;
        const auto known = clock.find(operation.stream);
        return known != clock.end() && operation.start <= known->second;
    }

    // The start of the first operation that may still run, for one that has `clock`.
    Word floor(const StreamTimes& clock) const {
        Word first = ~Word(0);
        for (const auto& [stream, starts] : pending) {
            const auto known = clock.find(stream);
            const auto next = std::upper_bound(starts.begin(), starts.end(),
                                               known == clock.end() ? 0 : known->second);
            if (next != starts.end()) first = std::min(first, *next);
        }
        return first;
    }

    void join(StreamTimes& clock, const StreamTimes& other) const {
        for (const auto& [stream, time] : other) {
            if (pending.count(stream)) clock[stream] = std::max(clock[stream], time);
        }
    }

    // What new work in the stream comes after. The legacy stream and the blocking ones wait for
    // each other.
    StreamTimes& clock(cudaStream_t stream) {
        StreamTimes& own = clocks[stream];
        if (stream && !non_blocking.count(stream)) join(own, clocks[nullptr]);
        for (auto other = clocks.begin(); !stream && other != clocks.end(); ++other) {
            if (other->first && !non_blocking.count(other->first)) join(own, other->second);
        }
        return own;
    }

    void end(const StreamTimes& clock) {
        for (const auto& [stream, time] : clock) {
            const auto starts = pending.find(stream);
            if (starts == pending.end()) continue;
            std::deque<Word>& rest = starts->second;
            rest.erase(rest.begin(), std::upper_bound(rest.begin(), rest.end(), time));
            if (rest.empty()) pending.erase(starts);
        }
        first_pending = floor({});
        while (!issued.empty() && issued.front().start < first_pending) issued.pop_front();
        if (pending.empty()) clocks.clear();
    }
};

Order& order() { return forever<Order>(); }

// A thread's own default stream is taken for the legacy one, which orders more.
cudaStream_t name_of(cudaStream_t stream) {
    return stream <= cudaStreamFireAndForget ? nullptr : stream;
}

bool is_current(const StreamClock& clock) {
    return !clock.times.empty() && clock.era == timeline().era();
}

const Records& memory_records() {
    static const Records records = Records::reserve(cuda_memory);
    if (!records.stamps) give_up("the checker could not reserve its addresses; see ulimit -v");
    return records;
}

const Records* records_at(Address p) {
    if (cuda_memory.holds(p)) return &memory_records();
    return image.device_or_managed(p) ? &records_of(image).variables : nullptr;
}

bool looks_for_order() {
    static const bool looks = is_checking() && !(is_ignored("race") && is_ignored("missing-sync"));
    return looks;
}

void add_place(Finding& finding, Address p) {
    if (shared_memory && shared_memory->holds(p)) {
        finding.object(shared_memory->find(p));
    } else if (const Object* variable = image.device_or_managed(p)) {
        finding.object(*variable);
    } else {
        finding.block_at(p);
    }
}

void add_earlier(Finding& finding, const Issued& operation, const Site* site, bool wrote) {
    finding.text(operation.is_kernel ? "other_kernel" : "other_call", operation.name);
    finding.site("other_launched", operation.site).number("other_write", wrote);
    if (operation.is_kernel) finding.site("other", site);
}

// Reports the first record of `access` that may belong to work which still runs, given `clock`.
void check(const Records& records, const Access& access, Word floor, const StreamTimes& clock,
           bool by_host) {
    const unsigned planes = access.use == Use::kWrite ? 3 : 1;
    Extent ended;
    bool is_reported = false;
    Records::for_each_word({access.p, access.bytes}, [&](Address p, Word bytes) {
        for (unsigned plane = 0; plane < planes && !is_reported; ++plane) {
            const Stamp earlier{records.at(p)[plane * records.words]};
            if (earlier.bits < floor || !earlier.overlaps({bytes}) || ended.holds(earlier.bits)) {
                continue;
            }
            std::lock_guard guard(order().lock);
            Word end;
            const Issued* operation = order().find(earlier.time(), &end);
            if (!operation) continue;
            if (order().has_ended(*operation, clock) || (by_host && operation->signals_host)) {
                ended = {operation->start, end - operation->start};
                continue;
            }
            // The hooks cannot tell the host's atomics from its other accesses.
            if (by_host && operation->has_system_atomics && earlier.is_atomic()) continue;
            is_reported = true;
            if (Finding finding{"missing-sync", by_host ? "host-early" : "stream-early"}) {
                add_place(finding.access({p, access.bytes, access.use, access.call}), p);
                add_earlier(finding, *operation, records_of(image).sites.site(earlier.site()),
                            plane == Records::kWrite);
            }
        }
    });
}

}  // namespace

bool is_ignored(std::string_view kind) {
    static const std::string& kinds =
        *new std::string("," + std::string(std::getenv("CUNEST_IGNORE") ?: "") + ",");
    return kinds.find("," + std::string(kind) + ",") != kinds.npos;
}

Operation::Operation(cudaStream_t stream, const char* name, const Site* site, bool is_kernel)
    : stream_(name_of(stream)) {
    if (!looks_for_order() || on_device()) return;
    start_ = timeline().begin([] {
        host_waits_for_all();
        memory_records().forget_all(), arena_records(arena()).forget_all();
        records_of(image).variables.forget_all();
    });
    Order& all = order();
    std::lock_guard guard(all.lock);
    if (all.issued.size() == kMostPending) all.end({{all.issued[0].stream, all.issued[0].start}});
    StreamTimes& clock = all.clock(stream_);
    floor_ = std::min(all.floor(clock), start_);
    clock[stream_] = start_;
    all.running = clock;
    all.issued.push_back({start_, stream_, name, site, is_kernel});
    all.pending[stream_].push_back(start_);
    first_pending = std::min<Word>(first_pending, start_);
}

Operation::~Operation() {
    if (!start_) return;
    timeline().end();
    std::lock_guard guard(order().lock);
    if (Issued* own = order().find(start_); own && races_) {
        own->signals_host = races_->fenced_system;
        own->has_system_atomics = races_->has_system_atomics;
    }
}

LaunchRaces* Operation::watch() {
    static const bool is_watched = !is_ignored("race");
    if (!start_ || !is_watched) return nullptr;
    races_.emplace(image, floor_, start_);
    races_->memory = memory_records(), races_->arena = arena_records(arena());
    return &*races_;
}

void Operation::use(const Access& access, bool is_awaited) const {
    const Records* records = start_ ? records_at(access.p) : nullptr;
    if (!records) return;
    std::lock_guard guard(order().lock);
    if (floor_ < start_) check(*records, access, floor_, order().running, false);
    // No record is needed if all later work is sure to come after this.
    if (is_awaited || (!stream_ && order().non_blocking.empty() && device_only(access.p))) return;
    Records::for_each_word({access.p, access.bytes}, [&](Address p, Word bytes) {
        volatile Word* at = records->at(p);
        if (access.use != Use::kWrite) {
            at += records->words;
            if (*at >= floor_) at[records->words] = *at & ~Stamp::kSpread;
        }
        *at = start_ | bytes;
    });
}

void set_non_blocking(cudaStream_t stream) {
    std::lock_guard guard(order().lock);
    order().non_blocking.insert(stream);
}

bool is_done_by(cudaStream_t stream, const StreamClock& clock) {
    std::lock_guard guard(order().lock);
    const auto starts = order().pending.find(stream);
    if (starts == order().pending.end()) return true;
    const auto known = clock.times.find(stream);
    return is_current(clock) && known != clock.times.end() &&
           starts->second.back() <= known->second;
}

void forget_waits(cudaStream_t stream) {
    std::lock_guard guard(order().lock);
    order().clocks.erase(stream);
}

StreamClock clock_of(cudaStream_t stream) {
    if (!is_work_pending()) return {};
    std::lock_guard guard(order().lock);
    return {order().clock(name_of(stream)), timeline().era()};
}

void stream_waits(cudaStream_t stream, const StreamClock& clock) {
    std::lock_guard guard(order().lock);
    if (is_current(clock)) order().join(order().clock(name_of(stream)), clock.times);
}

void host_waits(const StreamClock& clock) {
    if (on_device()) return;
    std::lock_guard guard(order().lock);
    if (is_current(clock)) order().end(clock.times);
}

void host_waits_for_all() {
    if (on_device() || !is_work_pending()) return;
    std::lock_guard guard(order().lock);
    order().pending.clear();
    order().end({});
}

void drop_records(Extent range) {
    if (looks_for_order()) memory_records().drop_pages(range);
}

void check_host_order(const Access& access) {
    const Records* records = is_work_pending() ? records_at(access.p) : nullptr;
    if (!records) return;
    // Thrust's algorithms run in the legacy stream, and wait for it.
    if (in_thrust()) return host_waits(nullptr);
    check(*records, access, first_pending, {}, true);
}

}  // namespace program

using namespace program;

EarlierOperation earlier_operation(Word time) {
    std::lock_guard guard(order().lock);
    Word end;
    const Issued* operation = order().find(time, &end);
    if (!operation) return {{0, end}, true};
    return {{operation->start, end - operation->start},
            order().has_ended(*operation, order().running)};
}

void report_race(const Race& race) {
    const auto& [p, now, earlier, earlier_time] = race;
    std::lock_guard guard(order().lock);
    const Issued* operation = earlier_time ? order().find(*earlier_time) : nullptr;
    if (earlier_time && !operation) return;  // another host thread has waited for it meanwhile
    Finding finding(earlier_time ? "missing-sync" : "race", earlier_time ? "stream-early" : "race",
                    now.site);
    if (!finding) return;
    add_place(finding.number("address", p).number("write", now.writes), p);
    if (operation) {
        add_earlier(finding, *operation, earlier.site, earlier.writes);
    } else {
        finding.site("other", earlier.site).number("other_write", earlier.writes);
        finding.number("atomic", now.is_atomic || earlier.is_atomic);
        finding.index("other_thread", earlier.thread).index("other_block", earlier.block);
        const Index size = Worker::running()->launch().block;
        const auto warp = [&](Index i) {
            return ((i.z * size.y + i.y) * size.x + i.x) / kWarpSize;
        };
        finding.number("same_warp", warp(now.thread) == warp(earlier.thread));
    }
}

}  // namespace cunest::cpu
