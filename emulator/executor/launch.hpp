// One launch of a kernel, and the fault that may end it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdio>

#include "../module.hpp"

#define CUNEST_EXPORT extern "C" __attribute__((visibility("default")))

namespace cunest::cpu {

using Address = std::uintptr_t;

// Addresses inside call instructions, innermost first, ended by a zero if there are fewer.
struct Trace {
    static constexpr int kDepth = 24;
    Address frames[kDepth];

    // Follows unwind tables, which is slow and works through signal handlers and any library.
    static Trace here();
    std::vector<Address> addresses() const {
        return {frames, std::find(frames, frames + kDepth, 0)};
    }
};

// A trace within one binary, as offsets from its start.
struct Site {
    const std::string* file;  // a checked module's, which is never freed, or else null
    Trace trace;
};

// It has no strings to allocate, since a signal handler may fill it in.
struct Fault {
    char kind[24];
    char text[320];
    Address address;
    Index thread, block;
    Trace trace;
    const Site *allocated, *freed;  // of the block concerned, in a checked launch
    const Site *at, *other;         // of a race or a bad barrier, where `trace` may not tell

    void describe(const char* new_kind, const char* new_text) {
        std::snprintf(kind, sizeof(kind), "%s", new_kind);
        std::snprintf(text, sizeof(text), "%s", new_text);
    }
};

class Worker;
struct Binary;
class LaunchRaces;

// The race checker's view of one worker: its switches between threads, and each point at which they
// synchronise.
struct Watcher {
    virtual void run(unsigned thread) = 0;  // it starts, or goes on
    virtual void stop() = 0;                // it ends, or is about to wait
    virtual void barrier() = 0;
    virtual void sync_warp(unsigned warp, unsigned lanes) = 0;
    virtual void poll() = 0;  // its next read is of a volatile flag
    virtual void reach_grid(Word round) = 0;
    virtual void pass_grid(Word round) = 0;

protected:
    ~Watcher() = default;
};

// What the checks add to a launch.
struct Observer {
    virtual void begin_block(Worker& worker) = 0;
    virtual void end_blocks() = 0;
    virtual void reach_barrier(unsigned line, bool is_first) = 0;
    virtual void mask_lacks_caller(unsigned mask) = 0;

protected:
    ~Observer() = default;
};

struct Launch : LaunchConfig {
    const Entry* entry;
    const char* params;
    const Binary* binary;
    Observer* observer;  // null unless the launch is checked
    LaunchRaces* races = nullptr;
    bool cooperative = false;               // each block has a worker of its own
    std::atomic<Word> at_grid_barriers{0};  // the arrivals of blocks so far
    std::atomic<bool> has_ended_block{false};
    Fault fault{};  // written by whoever sets `stopped`
    std::atomic<bool> stopped{false};
    std::atomic<bool> was_interrupted{false};  // only the launching thread sets it
    alignas(64) std::atomic<std::uint64_t> next_block{0};

    std::uint64_t blocks() const { return std::uint64_t(grid.x) * grid.y * grid.z; }
    unsigned threads() const { return block.x * block.y * block.z; }
};

// Runs every block, on this thread and on idle ones of the pool. False if the kernel faulted.
bool run(Launch& launch);

}  // namespace cunest::cpu
