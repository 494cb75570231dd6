// What the core needs of a GPU, or of the CPU that stands in for one.
#pragma once

#include <atomic>
#include <cunest/program/abi.hpp>
#include <memory>
#include <vector>

#include "core/error.hpp"

namespace cunest::core {

// A CUstream. 0 is always the legacy default stream.
using Stream = u64;
constexpr Stream kDefaultStream = 0;
constexpr Stream kLegacyStream = 1;     // the same stream, as other libraries name it
constexpr Stream kPerThreadStream = 2;  // names a different stream in each thread

// A point in a stream. It is recorded once, so any thread may hold one. Null counts as done.
struct Event {
    virtual ~Event() = default;

    Stream stream = kPerThreadStream;
    std::atomic<bool> done{false};
};
using EventPtr = std::shared_ptr<Event>;

// The core maps memory in multiples of this.
constexpr u64 kSmallestMapping = 2 << 20;

enum class Copy { kToDevice, kToHost, kOnDevice };

struct Variable {
    u64 address, size;
};

struct Kernel {
    void* module;
    const void* handle;
    std::string symbol;
    u32 max_threads;
    u32 static_shared, max_dynamic_shared;
    u32 allowed_shared = 0;  // the dynamic shared memory that it has been opted in to
};

struct LaunchConfig {
    cpu::Index grid, block;
    u32 shared = 0;
    u32 padding = 0;  // more shared bytes, which only name the owner: see nest/module.hpp
    Stream stream = kDefaultStream;
    const void* params = nullptr;  // each parameter at its next aligned offset
    u64 param_bytes = 0;
    // With an address, the grid covers the container there, as long as it is when the kernel runs.
    struct {
        u64 address = 0;
        u32 kind = detail::kCoversVector;
        const Kernel* sizer = nullptr;  // a GPU needs the kernel of grid.cu
    } covers{};
    void** arguments = nullptr;  // in place of `params`, for a program's own kernel
    bool runs_whole = false;     // the CPU does not let an interrupt stop it
};

// One launch of a graph. If it has a `slot`, `content` is stored there first.
struct Step {
    Kernel kernel;
    LaunchConfig config;
    std::string params;
    u64 slot = 0;
    u32 content = 0;

    LaunchConfig in(Stream stream) const {
        LaunchConfig whole = config;
        whole.stream = stream, whole.params = params.data();
        return whole;
    }
};

// A graph that is ready to run. It must be kept until its launches have ended.
struct Replay {
    virtual ~Replay() = default;

    std::vector<Step> steps;
};

struct Properties {
    bool is_gpu = false;
    int index = 0;
    std::string name;
    u64 total_memory = 0;
    int capability = 0;            // 90 for sm_90
    bool survives_faults = false;  // kernels run within `launch`, which throws their faults
    bool sanitized = false;  // under Compute Sanitizer, which misses memory mapped during a launch
    bool has_time_limit = false;  // on a kernel, as where the GPU drives a display
    bool in_program = false;      // its host is a C++ program, so messages name that API's calls
    Stream own_stream = 0;        // for work on idle nests; it waits for no other stream
};

// Any thread may call any method. Those marked "prompt" return even while another thread is inside
// the driver, waiting for a kernel. The growth thread and destructors call no others.
class Device : public Properties {
public:
    virtual ~Device() = default;

    // Address space, and the memory behind it. All prompt. `reserve` gives 0 if it cannot.
    virtual u64 reserve(u64 bytes) = 0;
    virtual bool map(u64 address, u64 bytes) = 0;
    virtual void unmap(u64 address, u64 bytes) = 0;
    virtual u64 available() = 0;
    // Its contents are undefined. It is never freed, since that waits for the whole device.
    virtual char* allocate_pinned(u64 bytes) = 0;

    // Whether a user's stream is being captured into a graph. Throws for one that cannot be used.
    virtual bool is_capturing(Stream) { return false; }
    virtual EventPtr create_event() = 0;
    virtual void record_event(Event& event, Stream stream) = 0;
    // Behind the work of every stream. Prompt, unless `may_wait`. False if it would have to wait.
    virtual bool record_everywhere(Event& event, bool may_wait) = 0;
    virtual bool query(Event& event) = 0;  // prompt
    virtual void stream_wait(Stream stream, Event& event) = 0;
    virtual void synchronize(Stream stream) = 0;
    // Waits for all of a program's work, which the core does not see.
    virtual void synchronize_all() {}

    // Host memory, pinned or not, is in use until the stream has passed the copy.
    virtual void copy(Copy way, u64 target, u64 source, u64 bytes, Stream stream) = 0;
    virtual void zero(u64 target, u64 bytes, Stream stream) = 0;
    virtual void store(u64 target, u32 word, Stream stream) = 0;
    // The number of the GPU that holds `address`, or -1 if CUDA does not know it.
    virtual int device_of(u64) { return index; }

    virtual void* load(const std::string& image) = 0;
    virtual void unload(void* module) = 0;
    virtual std::optional<Kernel> kernel(void* module, const std::string& symbol) = 0;
    // A program's own kernel, by what `Unit::function_on` gives for it.
    virtual Kernel kernel_of(const void*) { throw std::logic_error("this device has no program"); }
    virtual std::optional<Variable> variable(void* module, const std::string& symbol) = 0;
    // How many such blocks the whole device runs at once.
    virtual u64 resident_blocks(Kernel& kernel, u32 threads, u32 shared) = 0;
    // Takes settings for later launches from the environment, which no thread may be changing.
    virtual void read_environment() {}
    // Launches of one kernel must not overlap on the host. The stream may be capturing. One with
    // `covers` needs a graph from `instantiate`.
    virtual void launch(Kernel& kernel, const LaunchConfig& config) = 0;
    virtual std::shared_ptr<Replay> instantiate(const std::vector<Step>& steps);
    virtual void replay(Replay& replay, Stream stream);
    // For kernels whose need of stack the compiler could not bound.
    virtual void enlarge_stacks(u64 /* bytes */) {}

    // Lets go of the device, and of these addresses. No other call may follow.
    virtual void close(u64 /* address */, u64 /* bytes */) {}

    // Where kernels say why they trapped.
    virtual void use_fault_record(heap::Fault* record) { fault_record_ = record; }

    // The kind and the cause of the fault that the heap or a container has recorded, if any.
    std::optional<std::pair<std::string, std::string>> recorded_fault() const;

    // Also refuses a stream that is being captured.
    void check_stream(Stream stream);
    EventPtr record(Stream stream);
    // Makes later work in `stream` follow the event.
    void order(Stream stream, const EventPtr& event);
    // Also true once the device has faulted. Prompt.
    bool done(const EventPtr& event) noexcept;
    void wait(const EventPtr& event);
    // For a call that is failing: what it has queued must not land on memory that is reused.
    void drain(Stream stream) noexcept;

    // Runs `queue(own_stream)`, and returns when that work has ended.
    template <class Queue>
    void at_once(Queue queue) {
        try {
            queue(own_stream);
            synchronize(own_stream);
        } catch (...) {
            drain(own_stream);
            throw;
        }
    }

    template <class T>
    void read(T& target, u64 source) {
        at_once([&](Stream s) { copy(Copy::kToHost, u64(&target), source, sizeof(T), s); });
    }

    template <class T>
    void write(u64 target, const T& source) {
        at_once([&](Stream s) { copy(Copy::kToDevice, target, u64(&source), sizeof(T), s); });
    }

protected:
    // With the cause in front, if the heap or a container has recorded one.
    KernelError kernel_error(const std::string& fault, const std::string& message);
    const char* checker() const {
        return in_program ? "`cunest check`" : "CUNEST_BACKEND=cpu CUNEST_CHECK=1";
    }

private:
    heap::Fault* fault_record_ = nullptr;
};

// With `runtime`, kernels are a program's own, and run through the emulator's CUDA runtime.
std::unique_ptr<Device> open_cpu(const program::CpuRuntime* runtime = nullptr);

}  // namespace cunest::core
