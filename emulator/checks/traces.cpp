#include "traces.hpp"

#include <pthread.h>

#include <mutex>
#include <unordered_set>

#include "../executor/worker.hpp"

namespace cunest::cpu {
namespace {

std::mutex lock;

// The child of a fork must not inherit a lock that another thread holds.
const int at_fork =
    pthread_atfork([] { lock.lock(); }, [] { lock.unlock(); }, [] { lock.unlock(); });

struct SameSite {
    std::size_t operator()(const Site& site) const {
        Word hash = Word(site.file);
        for (const Address* at = site.trace.frames; at != std::end(site.trace.frames) && *at;
             ++at) {
            hash = (hash ^ *at) * 0x9e3779b97f4a7c15;
        }
        return hash >> 24;
    }
    bool operator()(const Site& a, const Site& b) const { return !std::memcmp(&a, &b, sizeof(a)); }
};

const Site* intern(const Site& site) {
    static thread_local const Site* recent[16];
    const Site*& slot = recent[SameSite()(site) % std::size(recent)];
    if (slot && SameSite()(*slot, site)) return slot;
    static auto& sites = *new std::unordered_set<Site, SameSite, SameSite>;
    std::lock_guard guard(lock);
    return slot = &*sites.insert(site).first;
}

Extent thread_stack() {
    pthread_attr_t attributes;
    void* start = nullptr;
    std::size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &start, &size);
        pthread_attr_destroy(&attributes);
    }
    return {Address(start), size};
}

}  // namespace

Extent current_stack() {
    if (Worker* worker = Worker::running()) {
        return {Address(worker->fiber().stack.base()), Stack::kBytes};
    }
    static thread_local const Extent stack = thread_stack();
    return stack;
}

const std::string* keep_file(const std::string& file) {
    static auto& files = *new std::unordered_set<std::string>;
    std::lock_guard guard(lock);
    return &*files.insert(file).first;
}

const Site* site_of(const Trace& trace, const Binary& binary) {
    Site site{binary.file, {}};
    int depth = 0;
    for (Address at : trace.frames) {
        if (binary.extent.holds(at)) site.trace.frames[depth++] = at - binary.extent.start;
    }
    return intern(site);
}

const Site* site_here(const Binary& binary) {
    Site site{binary.file, {}};
    int depth = 0;
    walk_frames([&](Address at) {
        if (binary.extent.holds(at)) site.trace.frames[depth++] = at - binary.extent.start;
        return depth < Trace::kDepth;
    });
    return intern(site);
}

}  // namespace cunest::cpu
