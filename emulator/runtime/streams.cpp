// Streams and events. Work is done when it is issued, so these only keep track of their handles,
// and tell order.hpp what they promise.
#include <chrono>
#include <map>
#include <optional>
#include <set>

#include "graphs.hpp"
#include "order.hpp"

using namespace cunest::cpu;
using namespace cunest::cpu::program;

namespace {

using Clock = std::chrono::steady_clock;

struct Event {
    bool timed;
    std::optional<Clock::time_point> recorded;
    StreamClock after;
};

// Handles are numbers that are never reused.
struct Handles {
    std::mutex lock;
    std::uintptr_t last = 0x1000;
    std::set<cudaStream_t> streams;
    std::map<cudaEvent_t, Event> events;
};

Handles& handles() { return forever<Handles>(); }

cudaError_t found(bool exists) {
    return exists ? status() : refuse(cudaErrorInvalidResourceHandle);
}

std::optional<Event> find_event(cudaEvent_t event) {
    std::lock_guard guard(handles().lock);
    const auto entry = handles().events.find(event);
    return entry == handles().events.end() ? std::nullopt : std::optional(entry->second);
}

}  // namespace

bool cunest::cpu::program::stream_exists(cudaStream_t stream) {
    std::lock_guard guard(handles().lock);
    return stream <= cudaStreamFireAndForget || handles().streams.count(stream);
}

cudaStream_t cunest::cpu::program::new_stream(unsigned flags) {
    std::unique_lock guard(handles().lock);
    const cudaStream_t made = *handles().streams.insert(cudaStream_t(handles().last += 16)).first;
    guard.unlock();
    if (flags) set_non_blocking(made);
    return made;
}

void cunest::cpu::program::forget_streams() {
    std::lock_guard guard(handles().lock);
    handles().streams.clear();
    handles().events.clear();
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    if (const cudaError_t error = status()) return error;
    if (flags > cudaStreamNonBlocking) return refuse(cudaErrorInvalidValue);
    return give(stream, new_stream(flags), "cudaStreamCreate");
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
    return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    std::lock_guard guard(handles().lock);
    return found(handles().streams.erase(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return cudaStreamQuery(stream); }

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    if (is_capturing(stream)) return spoil_capture(stream);
    host_waits(stream);
    return waited(found(stream_exists(stream)));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    const std::optional<Event> awaited = find_event(event);
    if (awaited && !capture_wait(stream, event)) stream_waits(stream, awaited->after);
    return found(stream_exists(stream) && awaited);
}

// A host function may tell the rest of the host that the work before it has ended.
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned flags) {
    if (!callback || flags) return refuse(cudaErrorInvalidValue);
    const cudaError_t error = cudaStreamQuery(stream);
    if (!error) callback(stream, cudaSuccess, data);
    return error;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
    if (!function) return refuse(cudaErrorInvalidValue);
    if (is_capturing(stream)) {
        return capture(stream, [=](auto in) { return cudaLaunchHostFunc(in, function, data); });
    }
    const cudaError_t error = cudaStreamQuery(stream);
    if (!error) function(data);
    return error;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
    if (const cudaError_t error = status()) return error;
    if (flags > 7) return refuse(cudaErrorInvalidValue);
    std::unique_lock guard(handles().lock);
    const cudaEvent_t made = cudaEvent_t(handles().last += 16);
    handles().events[made].timed = !(flags & cudaEventDisableTiming);
    guard.unlock();
    return give(event, made, "cudaEventCreate");
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    std::lock_guard guard(handles().lock);
    return found(handles().events.erase(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    if (!stream_exists(stream)) return found(false);
    if (find_event(event) && capture_record(event, stream)) return status();
    StreamClock after = clock_of(stream);
    std::lock_guard guard(handles().lock);
    const auto entry = handles().events.find(event);
    if (entry != handles().events.end()) {
        entry->second.recorded = Clock::now(), entry->second.after = std::move(after);
    }
    return found(entry != handles().events.end());
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) { return cudaEventQuery(event); }

cudaError_t cudaEventQuery(cudaEvent_t event) {
    const std::optional<Event> awaited = find_event(event);
    if (awaited) host_waits(awaited->after);
    return waited(found(bool(awaited)));
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    const std::optional<Event> a = find_event(start), b = find_event(end);
    if (!a || !b || !a->timed || !b->timed || !a->recorded || !b->recorded) return found(false);
    return give(milliseconds,
                std::chrono::duration<float, std::milli>(*b->recorded - *a->recorded).count());
}
