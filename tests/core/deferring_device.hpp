// Makes a device that works at once behave as a GPU may: work runs late, on other threads, and in
// any order that CUDA's streams and events allow. A kernel's fault ends it for good.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <string_view>
#include <thread>

#include "forwarding_device.hpp"

namespace cunest::test {

class DeferringDevice : public ForwardingDevice {
public:
    explicit DeferringDevice(std::unique_ptr<Device> device) : ForwardingDevice(std::move(device)) {
        survives_faults = false;
        own_stream = 1ull << 40;
    }

    // Work that is queued in `stream` from now on does not start until `resume`.
    void pause(Stream stream) {
        const Lock lock(mutex_);
        paused_ = true;
        add(lock, stream, {[this] { return !paused_; }, [] {}});
    }

    void resume() {
        const Lock lock(mutex_);
        paused_ = false;
        changed_.notify_all();
    }

    EventPtr create_event() override { return std::make_shared<Marks>(); }

    void record_event(Event& event, Stream stream) override {
        const Lock lock(mutex_);
        marks_of(event) = {add(lock, stream, {})};
    }

    bool record_everywhere(Event& event, bool) override {
        const Lock lock(mutex_);
        check();
        marks_of(event) = ends([](const Name&) { return true; });
        return true;
    }

    bool query(Event& event) override {
        Lock lock(mutex_);
        // The host spins on this, and must leave a core to the work.
        const auto is_past = [&] { return passed(marks_of(event)); };
        const bool done = changed_.wait_until(
            lock, std::chrono::system_clock::now() + std::chrono::microseconds(50), is_past);
        check();
        return done;
    }

    void stream_wait(Stream stream, Event& event) override {
        const Lock lock(mutex_);
        add(lock, stream, {[marks = marks_of(event)] { return passed(marks); }, {}});
    }

    void synchronize(Stream stream) override {
        Lock lock(mutex_);
        wait_for(lock, {add(lock, stream, {})});
        check();
    }

    void copy(Copy way, u64 to, u64 from, u64 bytes, Stream stream) override {
        const auto digest = [=] {
            return way == Copy::kToDevice ? std::hash<std::string_view>()({(char*)from, bytes}) : 0;
        };
        queue(stream, [=, queued = digest()] {
            if (digest() != queued) {
                std::fputs("host memory was changed under a queued copy\n", stderr);
                std::abort();
            }
            inner->copy(way, to, from, bytes, 0);
        });
    }

    void zero(u64 to, u64 bytes, Stream stream) override {
        queue(stream, [=] { inner->zero(to, bytes, 0); });
    }

    void store(u64 to, u32 word, Stream stream) override {
        queue(stream, [=] { inner->store(to, word, 0); });
    }

    void unload(void* module) override {
        Lock lock(mutex_);
        wait_for(lock, ends([](const Name&) { return true; }));
        inner->unload(module);
    }

    void launch(Kernel& kernel, const LaunchConfig& config) override {
        const std::string params(static_cast<const char*>(config.params), config.param_bytes);
        queue(config.stream, [this, kernel, config = config, params]() mutable {
            config.params = params.data();
            inner->launch(kernel, config);
        });
    }

private:
    using Lock = std::unique_lock<std::mutex>;
    using Name = std::pair<Stream, std::thread::id>;  // only the per-thread stream has an id

    struct Step {
        std::function<bool()> is_ready;
        std::function<void()> run;
    };
    struct Queue {
        std::deque<Step> steps;
        u64 added = 0, ended = 0;
    };
    using Mark = std::pair<const Queue*, u64>;
    struct Marks : Event {
        std::vector<Mark> marks;
    };

    static std::vector<Mark>& marks_of(Event& event) { return static_cast<Marks&>(event).marks; }

    static bool passed(const std::vector<Mark>& marks) {
        const auto is_past = [](Mark mark) { return mark.first->ended >= mark.second; };
        return std::all_of(marks.begin(), marks.end(), is_past);
    }

    template <class Chosen>
    std::vector<Mark> ends(Chosen chosen) const {
        std::vector<Mark> marks;
        for (const auto& [name, queue] : queues_) {
            if (queue.ended < queue.added && chosen(name)) marks.emplace_back(&queue, queue.added);
        }
        return marks;
    }

    void check() const {
        if (fault_) throw *fault_;
    }

    void wait_for(Lock& lock, const std::vector<Mark>& marks) {
        changed_.wait(lock, [&] { return passed(marks); });
    }

    void queue(Stream stream, std::function<void()> run) {
        const Lock lock(mutex_);
        add(lock, stream, {{}, std::move(run)});
    }

    // The legacy stream and the per-thread ones wait for each other. All others are non-blocking.
    Mark add(const Lock&, Stream stream, Step step) {
        check();
        const bool per_thread = stream == kPerThreadStream;
        Queue& queue =
            queues_[{stream, per_thread ? std::this_thread::get_id() : std::thread::id()}];
        const bool was_idle = queue.steps.empty();
        if (per_thread || stream == kDefaultStream) {
            const Stream other = per_thread ? kDefaultStream : kPerThreadStream;
            const auto marks = ends([&](const Name& name) { return name.first == other; });
            if (!marks.empty()) queue.steps.push_back({[=] { return passed(marks); }, {}});
        }
        if (step.is_ready || step.run) queue.steps.push_back(std::move(step));
        queue.added = queue.ended + queue.steps.size();
        if (was_idle && !queue.steps.empty()) {
            std::thread([this, &queue] { serve(queue); }).detach();
        }
        return {&queue, queue.added};
    }

    void serve(Queue& queue) {
        pthread_setname_np(pthread_self(), "deferring");
        for (Lock lock(mutex_); !queue.steps.empty(); changed_.notify_all()) {
            const Step& step = queue.steps.front();
            if (step.is_ready) changed_.wait(lock, step.is_ready);
            if (step.run && !fault_) run_late(lock, step);
            queue.steps.pop_front();
            ++queue.ended;
        }
    }

    void run_late(Lock& lock, const Step& step) {
        const u32 chance = random_() % 64;
        lock.unlock();
        if (chance < 24)
            std::this_thread::sleep_for(std::chrono::microseconds(chance ? 8 * chance : 3000));
        try {
            step.run();
            lock.lock();
        } catch (const KernelError& error) {
            lock.lock();
            fault_.emplace(error.fault,
                           error.what() + std::string("only close() works from now on"));
        }
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::map<Name, Queue> queues_;
    std::minstd_rand random_{1};
    std::optional<KernelError> fault_;
    bool paused_ = false;
};

}  // namespace cunest::test
