// What CUDA promises about the order of queued work, whatever order it ran in here. An access that
// no such promise puts after an earlier one is a `missing-sync`.
//
// All host threads count as one, since their own locks and joins are not seen.
#pragma once

#include <map>

#include "../checks/races.hpp"
#include "../checks/rules.hpp"
#include "state.hpp"

namespace cunest::cpu::program {

// Whether `cunest check --ignore` names the kind.
bool is_ignored(std::string_view kind);

// For each stream, the start of its latest operation that is known to have ended.
using StreamTimes = std::map<cudaStream_t, Word>;

// What an event keeps. Its times mean nothing in a later era, by which all that work has ended.
struct StreamClock {
    StreamTimes times;
    Word era = 0;
};

// A launch, copy, fill or allocation in a stream, while it runs. The caller holds `Device::busy`.
class Operation {
public:
    Operation(cudaStream_t stream, const char* name, const Site* site, bool is_kernel = false);
    ~Operation();
    Operation(const Operation&) = delete;

    // What the launch's workers need, or null if nobody looks for races.
    LaunchRaces* watch();
    // Checks a use of memory, and records it unless the host will wait for it.
    void use(const Access& access, bool is_awaited) const;

private:
    const cudaStream_t stream_;
    Word start_ = 0, floor_ = 0;
    std::optional<LaunchRaces> races_;
};

void set_non_blocking(cudaStream_t stream);
// Whether all the work in `stream` comes before `clock`.
bool is_done_by(cudaStream_t stream, const StreamClock& clock);
// For a stream that a graph uses again: new work comes after its own, and after no other's.
void forget_waits(cudaStream_t stream);
StreamClock clock_of(cudaStream_t stream);
void stream_waits(cudaStream_t stream, const StreamClock& clock);
void host_waits(const StreamClock& clock);
inline void host_waits(cudaStream_t stream) { host_waits(clock_of(stream)); }
void host_waits_for_all();

// Gives back the RAM that records the accesses to a range with no live block in it.
void drop_records(Extent range);

// The start of the first operation that the host has not waited for, or else all ones.
extern std::atomic<Word> first_pending;
inline bool is_work_pending() { return ~first_pending.load(std::memory_order_relaxed); }
// For host code's use of pinned or managed memory.
void check_host_order(const Access& access);

}  // namespace cunest::cpu::program
