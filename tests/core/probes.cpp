// What probes.py loads beside cunest: a watched device, and a look into the core.
#include <cstring>

#include "core/nest/nest.hpp"
#include "core/process.hpp"
#include "deferring_device.hpp"

using namespace cunest;
using namespace cunest::test;

namespace {

// Counts calls, and fails or drops those that a test names.
class WatchedDevice : public ForwardingDevice {
public:
    using ForwardingDevice::ForwardingDevice;

    char* allocate_pinned(u64 bytes) override { return step("pin"), inner->allocate_pinned(bytes); }
    EventPtr create_event() override { return step("create_event"), inner->create_event(); }
    void* load(const std::string& image) override { return step("load"), inner->load(image); }
    void zero(u64 to, u64 bytes, Stream s) override { step("zero"), inner->zero(to, bytes, s); }
    void store(u64 to, u32 word, Stream s) override { step("store"), inner->store(to, word, s); }
    void launch(Kernel& k, const LaunchConfig& c) override { step("launch"), inner->launch(k, c); }

    std::shared_ptr<Replay> instantiate(const std::vector<Step>& steps) override {
        return step("instantiate"), inner->instantiate(steps);
    }
    void replay(Replay& replay, Stream s) override { step("replay"), inner->replay(replay, s); }

    bool record_everywhere(Event& event, bool may_wait) override {
        return step("record_everywhere"), inner->record_everywhere(event, may_wait);
    }

    void stream_wait(Stream stream, Event& event) override {
        if (step("stream_wait")) inner->stream_wait(stream, event);
    }

    void copy(Copy way, u64 to, u64 from, u64 bytes, Stream stream) override {
        step("copy");
        inner->copy(way, to, from, bytes, stream);
        const std::lock_guard lock(mutex);
        counts["own copies"] += stream == own_stream;
        counts["bytes to host"] += way == Copy::kToHost ? bytes : 0;
    }

    void record_event(Event& event, Stream stream) override {
        step("record_event");
        inner->record_event(event, stream);
        const std::lock_guard lock(mutex);
        copies_before_[&event] = stream == own_stream ? counts["own copies"] : 0;
    }

    bool query(Event& event) override {
        if (!inner->query(event)) return false;
        const std::lock_guard lock(mutex);
        counts["awaited"] = std::max(counts["awaited"], copies_before_[&event]);
        return true;
    }

    void synchronize(Stream stream) override {
        try {
            step("synchronize");
        } catch (const KernelError&) {
            inner->drain(stream);  // a device that has faulted runs nothing more
            throw;
        }
        inner->synchronize(stream);
        const std::lock_guard lock(mutex);
        if (stream == own_stream) counts["awaited"] = counts["own copies"];
    }

    std::mutex mutex;
    std::map<std::string, i64> counts;
    std::map<std::string, std::string> broken;  // from a call's name to what happens to it
    std::thread::id victim;                     // whose call fails when the countdown ends

private:
    bool step(const std::string& call) {
        const std::lock_guard lock(mutex);
        ++counts[call];
        const std::string& how = broken[call];
        if (how == "capturing") throw Error(Error::kArgument, "a stream is being captured");
        if (how == "faulted") throw KernelError("trap", "a kernel trapped");
        if (victim == std::this_thread::get_id() && --counts["countdown"] == 0) {
            throw Error(Error::kMemory, "injected");
        }
        return how != "dropped";
    }

    std::map<Event*, i64> copies_before_;
};

WatchedDevice* watched;
DeferringDevice* deferring;
Context *plain_context, *watched_context;

Context& current(bool on_gpu) { return Process::get().context(on_gpu, 0); }

std::shared_ptr<Nest> nest_of(u64 owner) {
    std::shared_ptr<Nest> found;
    Process::get().for_each_context([&](Context& context) {
        for (const auto& nest : context.nests()) found = nest->heap.owner == owner ? nest : found;
    });
    return found;
}

}  // namespace

extern "C" {

void watch(bool on_gpu, bool watching) {
    Process& process = Process::get();
    if (!watched) {
        plain_context = &current(on_gpu);
        std::unique_ptr<Device> device = on_gpu ? open_gpu(*process.driver(), 0) : open_cpu();
        if (!on_gpu) device.reset(deferring = new DeferringDevice(std::move(device)));
        watched = new WatchedDevice(std::move(device));
        watched_context = &process.adopt(std::unique_ptr<Device>(watched));
    }
    process.select(watching ? *watched_context : *plain_context);
}

i64 count(const char* what) {
    const std::lock_guard lock(watched->mutex);
    return watched->counts[what];
}

void set_broken(const char* call, const char* how) {
    const std::lock_guard lock(watched->mutex);
    watched->broken[call] = how;
}

void fail_after(i64 calls) {
    const std::lock_guard lock(watched->mutex);
    watched->victim = calls < 0 ? std::thread::id() : std::this_thread::get_id();
    if (calls >= 0) watched->counts["countdown"] = calls + 1;
}

void pause_stream(Stream stream) { deferring->pause(stream); }
void resume_streams() { deferring->resume(); }

void wait_for_device(bool on_gpu) {
    Device& device = current(on_gpu).device;
    const EventPtr event = device.create_event();
    if (event && device.record_everywhere(*event, true)) device.wait(event);
}

void stop_growth(bool on_gpu) { current(on_gpu).growth.stop(); }

void serve_unseen_launches(bool on_gpu) { current(on_gpu).growth.add_unseen_launchers(1); }

void set_cpu_memory(u64 bytes) {
    current(false).device.total_memory = bytes;
    if (deferring) deferring->inner->total_memory = bytes;
}

void limit_pinned_buffers(bool on_gpu, u32 windows, u32 bulk) {
    Staging& staging = current(on_gpu).staging;
    staging.windows.most = windows, staging.bulk.most = bulk;
}

u64 pool_bytes(bool committed) {
    u64 bytes = 0;
    Process::get().for_each_context([&](Context& each) {
        bytes += committed ? each.arena.pool.committed_bytes() : each.arena.pool.held_bytes();
    });
    return bytes;
}

// Four words for each nest that is not released. Gives how many nests there are.
u64 list_nests(u64* rows, u64 most) {
    u64 n = 0;
    Process::get().for_each_context([&](Context& context) {
        for (const auto& nest : context.nests()) {
            const u64 row[] = {nest->heap.owner, nest->bytes_in_use(), nest->rootless,
                               nest->closed()};
            if (n++ < most) std::memcpy(rows + 4 * (n - 1), row, sizeof row);
        }
    });
    return n;
}

// Brings an idle nest's state on the device up to date, and gives its limit and its pages.
u64 prepare_nest(u64 owner, u32* page_of_zone) {
    const auto nest = nest_of(owner);
    nest->heap.prepare_now();
    for (const auto& [zone, page] : nest->context.arena.pool.pages(nest->heap.slab)) {
        page_of_zone[zone] = page;
    }
    return nest->heap.limit.value_or(-1);
}

u64 size_of_nest_state() { return sizeof(heap::Nest); }
}
