#include "device.hpp"

#include <chrono>
#include <thread>

namespace cunest::core {
namespace {

using namespace std::chrono_literals;

std::pair<const char*, std::string> explain(const heap::Fault& fault, bool has_limits,
                                            const std::string& checker) {
    const std::string a = with_commas(fault.a), b = with_commas(fault.b), at = in_hex(fault.a);
    switch (fault.kind) {
        case heap::kDoubleFree:
            return {"double-free", "freed or reallocated " + at + ", which was already freed"};
        case heap::kInvalidFree:
            return {"invalid-free",
                    "freed or reallocated " + at + ", which is not the start of a block"};
        case heap::kFailedNew:
            return {"heap-exhausted",
                    "ran out of memory in `new` of " + a + " bytes; " +
                        (has_limits ? "raise the nest's limit" : "free blocks sooner") +
                        ", or use `new (cunest::nothrow)` and test for null"};
        case heap::kOutOfBounds:
            return {"out-of-bounds", "used index " + a + " of a container of " + b};
        case heap::kBorrowedGrew:
            return {"out-of-bounds", "resized a borrowed array of " + b + " elements to " + a +
                                         "; its size is fixed"};
        case heap::kOverwritten:
            return {"out-of-bounds",
                    "found the heap's records overwritten in the slab at " + at +
                        ", as a write past the end of a block would leave them; run with " +
                        checker + " to find it"};
        case heap::kNoValue:
            return {"uninit-read", "used the value of an empty optional or variant; test it first"};
        case heap::kWrongMember:
            return {"uninit-read", "asked for member " + a + " of a variant that holds member " +
                                       b + "; use get_if"};
        case heap::kFailedInsert:
            return {"heap-exhausted",
                    std::string("ran out of memory in `map[key]`, whose value is a container; ") +
                        (has_limits ? "raise the nest's limit" : "free blocks sooner") +
                        ", or use find_or_insert(key) and test for null"};
        case heap::kNoKey:
            return {"out-of-bounds", "used `at` with a key that is not in the map; use find"};
        case heap::kBadTag:
            return {"out-of-bounds", "found the tag " + a + " in an optional or a variant of " + b +
                                         " members; it was overwritten, or never constructed"};
    }
    return {};
}

}  // namespace

Interruptible::Check& Interruptible::current() {
    static thread_local Check check = nullptr;
    return check;
}

std::shared_ptr<Replay> Device::instantiate(const std::vector<Step>& steps) {
    const auto made = std::make_shared<Replay>();
    made->steps = steps;
    return made;
}

void Device::replay(Replay& replay, Stream stream) {
    for (Step& step : replay.steps) {
        if (step.slot) store(step.slot, step.content, stream);
        launch(step.kernel, step.in(stream));
    }
}

void Device::check_stream(Stream stream) {
    if (!is_capturing(stream)) return;
    throw Error(Error::kArgument,
                "stream: it is being captured into a graph, and of cunest's calls only launches "
                "can be replayed");
}

EventPtr Device::record(Stream stream) {
    EventPtr event = create_event();
    if (event) record_event(*event, event->stream = stream);
    return event;
}

void Device::order(Stream stream, const EventPtr& event) {
    if (!event || event->done) return;
    if (stream != event->stream || stream == kPerThreadStream) stream_wait(stream, *event);
}

bool Device::done(const EventPtr& event) noexcept {
    try {
        return !event || event->done || (query(*event) && (event->done = true));
    } catch (const KernelError&) {
        return true;
    } catch (const std::exception&) {
        return false;
    }
}

// It polls, since nothing can interrupt the driver's own wait.
void Device::wait(const EventPtr& event) {
    if (!event || event->done) return;
    const auto start = std::chrono::steady_clock::now();
    while (!query(*event)) {
        const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
        if (waited < 20ms) continue;
        Interruptible::check();
        std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 200, 2ms));
    }
    event->done = true;
}

void Device::drain(Stream stream) noexcept {
    try {
        synchronize(stream);
    } catch (const std::exception&) {
        // The device has faulted, and runs nothing more.
    }
}

std::optional<std::pair<std::string, std::string>> Device::recorded_fault() const {
    // The emulator asks at each access that it checks, and `explain` formats numbers.
    if (!fault_record_ || !fault_record_->kind) return std::nullopt;
    const heap::Fault record = *fault_record_;
    const auto [kind, cause] = explain(record, !in_program, checker());
    if (!kind) return std::nullopt;
    return {{kind, "thread " + triple(record.thread) + " of block " + triple(record.block) + " " +
                       cause}};
}

KernelError Device::kernel_error(const std::string& fault, const std::string& message) {
    const auto recorded = recorded_fault();
    if (!recorded) return {fault, message};
    if (survives_faults) fault_record_->kind = heap::kNoFault;
    return {recorded->first, recorded->first + ": " + recorded->second + "\n" + message};
}

}  // namespace cunest::core
