// One GPU, through its primary context.
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>

#include "gpu_graph.hpp"

namespace cunest::core {
namespace {

// From cuda.h.
constexpr int kInvalidValue = 1, kNoMemory = 2, kNotInitialized = 3, kInvalidImage = 200,
              kNoBinary = 209, kInvalidHandle = 400, kNotFound = 500, kNotReady = 600,
              kOutOfResources = 701, kNotSupported = 801, kCaptureImplicit = 906;
constexpr int kProcessors = 16, kTimeLimit = 17, kMostShared = 97,
              kHasVirtualMemory = 102;                                 // CUdevice_attribute
constexpr int kMaxThreads = 0, kStaticShared = 1, kAllowedShared = 8;  // CUfunction_attribute
constexpr int kDeviceOrdinal = 9, kRelaxedCapture = 2, kNonBlocking = 1, kNoTiming = 2;
constexpr int kStackLimit = 0;
constexpr int kPortableAndMapped = 3, kOnDevice = 1, kPinned = 1, kReadWrite = 3;

struct AllocationProperties {  // CUmemAllocationProp
    int type = kPinned, handle_types = 0, location_type = kOnDevice, location;
    u64 unused[2] = {};
};

// After any of these, every call in the process fails in the same way.
const std::map<int, std::pair<const char*, const char*>> kFatal = {
    {214, {"device-lost", "the GPU's memory had an uncorrectable error"}},
    {226, {"invalid-access", "a kernel made a bad access to another GPU, or met a hardware error"}},
    {700, {"invalid-access", "a kernel touched an address that is not device memory"}},
    {702, {"timeout", "a kernel ran past the display driver's time limit"}},
    {709, {"device-lost", "another library destroyed or reset the GPU's primary context"}},
    {710, {"assert", "a kernel failed an assertion"}},
    {714, {"stack-overflow", "a kernel overflowed or corrupted its stack"}},
    {715, {"trap", "a kernel trapped or ran an illegal instruction"}},
    {716, {"invalid-access", "a kernel touched a misaligned address"}},
    {717, {"invalid-access", "a kernel used an address in the wrong memory space"}},
    {718, {"invalid-access", "a kernel jumped to an invalid address"}},
    {719, {"trap", "a kernel trapped"}},
    {721, {"trap", "a kernel ended without freeing its tensor memory"}},
    {810, {"device-lost", "the MPS server ended this client"}},
    {911, {"device-lost", "a device outside CUDA reported an error"}},
};

bool is_under_compute_sanitizer() {
    const auto matches = [](dl_phdr_info* library, size_t, void*) {
        return int(std::strstr(library->dlpi_name, "libsanitizer-collection") != nullptr);
    };
    return dl_iterate_phdr(matches, nullptr);
}

// A driver call in our context: the first gives its status, and the second throws any error.
#define CUNEST_TRY(name, ...) (Current(*this), cu_.name(__VA_ARGS__))
#define CUNEST_CALL(name, ...) check(#name, CUNEST_TRY(name, __VA_ARGS__))

class Gpu final : public Device {
public:
    Gpu(const Driver& driver, const Properties& properties) : cu_(driver) {
        static_cast<Properties&>(*this) = properties;
        check("cuDeviceGet", cu_.cuDeviceGet(&device_, index));
        if (capability < 70 || !attribute(kHasVirtualMemory)) {
            throw Error(Error::kOther, name + " (compute capability " +
                                           std::to_string(capability / 10) + "." +
                                           std::to_string(capability % 10) +
                                           ") cannot run cunest, which needs 7.0 and virtual "
                                           "memory management; set CUNEST_BACKEND=cpu");
        }
        check("cuDevicePrimaryCtxRetain", cu_.cuDevicePrimaryCtxRetain(&context_, device_));
        u64 granule = 1;
        memory_.location = index;
        CUNEST_CALL(cuMemGetAllocationGranularity, &granule, &memory_, 0);
        if (kSmallestMapping % granule) {
            throw Error(Error::kOther,
                        name + " cannot run cunest: it maps memory " + with_commas(granule) +
                            " bytes at a time, and cunest needs " + with_commas(kSmallestMapping) +
                            "; set CUNEST_BACKEND=cpu");
        }
        has_time_limit = attribute(kTimeLimit);
        sanitized = is_under_compute_sanitizer();
        CUNEST_CALL(cuStreamCreate, &own_stream, kNonBlocking);
    }

    u64 reserve(u64 bytes) override {
        u64 base;
        return CUNEST_TRY(cuMemAddressReserve, &base, bytes, 32 << 20, 0, 0) ? 0 : base;
    }

    bool map(u64 address, u64 bytes) override {
        const Current current(*this);
        const int access[] = {kOnDevice, index, kReadWrite};  // CUmemAccessDesc
        u64 handle;
        if (cu_.cuMemCreate(&handle, bytes, &memory_, 0)) return false;
        const bool mapped = !cu_.cuMemMap(address, bytes, 0, handle, 0);
        cu_.cuMemRelease(handle);  // the mapping keeps the memory
        if (mapped && !cu_.cuMemSetAccess(address, bytes, access, 1)) return true;
        if (mapped) cu_.cuMemUnmap(address, bytes);
        return false;
    }

    void unmap(u64 address, u64 bytes) override { CUNEST_TRY(cuMemUnmap, address, bytes); }

    u64 available() override {
        u64 free, total;
        return CUNEST_TRY(cuMemGetInfo_v2, &free, &total) ? 0 : free;
    }

    char* allocate_pinned(u64 bytes) override {
        char* memory;
        CUNEST_CALL(cuMemHostAlloc, &memory, bytes, kPortableAndMapped);
        return memory;
    }

    bool is_capturing(Stream stream) override {
        const Current current(*this);
        if (stream > kPerThreadStream) {
            // The driver follows a handle without a check, so one that is no address must not pass.
            void* context = nullptr;
            if (stream != last_mapped_ && !is_mapped(stream)) refuse_stream("it is not a CUstream");
            last_mapped_ = stream;
            check("cuStreamGetCtx", cu_.cuStreamGetCtx(stream, &context));
            if (context != context_) {
                refuse_stream("it is not in the primary context of device " +
                              std::to_string(index));
            }
        }
        int capturing = 0;
        const int status = cu_.cuStreamIsCapturing(stream, &capturing);
        if (status == kCaptureImplicit) {
            refuse_stream(
                "the default stream cannot be used while a blocking stream is being captured into "
                "a graph; pass a non-blocking stream");
        }
        check("cuStreamIsCapturing", status);
        return capturing;
    }

    EventPtr create_event() override {
        const auto event = std::make_shared<GpuEvent>(*this);
        if (!event->handle) CUNEST_CALL(cuEventCreate, &event->handle, kNoTiming);
        return event;
    }

    void record_event(Event& event, Stream stream) override {
        CUNEST_CALL(cuEventRecord, handle_of(event), stream);
    }

    bool record_everywhere(Event& event, bool may_wait) override {
        const Current current(*this);
        // Drivers have the call from CUDA 12.5 on.
        const int status =
            cu_.cuCtxRecordEvent ? cu_.cuCtxRecordEvent(context_, handle_of(event)) : kNotSupported;
        if (status != kNotSupported) return check("cuCtxRecordEvent", status), true;
        if (may_wait) check("cuCtxSynchronize", cu_.cuCtxSynchronize());
        return event.done = may_wait;
    }

    bool query(Event& event) override {
        const int status = CUNEST_TRY(cuEventQuery, handle_of(event));
        if (status != kNotReady) check("cuEventQuery", status);
        return status != kNotReady;
    }

    void stream_wait(Stream stream, Event& event) override {
        CUNEST_CALL(cuStreamWaitEvent, stream, handle_of(event), 0);
    }

    void synchronize(Stream stream) override { CUNEST_CALL(cuStreamSynchronize, stream); }

    void synchronize_all() override {
        check("cuCtxSynchronize", (Current(*this), cu_.cuCtxSynchronize()));
    }

    void copy(Copy way, u64 to, u64 from, u64 bytes, Stream stream) override {
        if (way == Copy::kToDevice) CUNEST_CALL(cuMemcpyHtoDAsync_v2, to, from, bytes, stream);
        if (way == Copy::kToHost) CUNEST_CALL(cuMemcpyDtoHAsync_v2, to, from, bytes, stream);
        if (way == Copy::kOnDevice) CUNEST_CALL(cuMemcpyDtoDAsync_v2, to, from, bytes, stream);
    }

    void zero(u64 target, u64 bytes, Stream stream) override {
        CUNEST_CALL(cuMemsetD8Async, target, 0, bytes, stream);
    }

    void store(u64 target, u32 word, Stream stream) override {
        CUNEST_CALL(cuMemsetD32Async, target, word, 1, stream);
    }

    int device_of(u64 address) override {
        int ordinal = index;
        const int status = CUNEST_TRY(cuPointerGetAttribute, &ordinal, kDeviceOrdinal, address);
        return status == kInvalidValue ? -1 : ordinal;
    }

    void* load(const std::string& image) override {
        void* module;
        CUNEST_CALL(cuModuleLoadData, &module, image.c_str());
        return module;
    }

    void unload(void* module) override {
        const Current current(*this);
        destroy_retired_graphs();
        cu_.cuModuleUnload(module);
    }

    std::optional<Kernel> kernel(void* module, const std::string& symbol) override {
        const Current current(*this);
        const void* function;
        const int status = cu_.cuModuleGetFunction(&function, module, symbol.c_str());
        if (status == kNotFound) return std::nullopt;
        check("cuModuleGetFunction", status);
        Kernel found = kernel_of(function);
        found.module = module, found.symbol = symbol;
        return found;
    }

    Kernel kernel_of(const void* function) override {
        const Current current(*this);
        const auto of_kernel = [&](int attribute) {
            int value;
            check("cuFuncGetAttribute", cu_.cuFuncGetAttribute(&value, attribute, function));
            return u32(value);
        };
        const u32 threads = of_kernel(kMaxThreads), fixed = of_kernel(kStaticShared);
        const u32 most = attribute(kMostShared) - fixed, allowed = of_kernel(kAllowedShared);
        return Kernel{nullptr, function, {}, threads, fixed, most, allowed};
    }

    std::optional<Variable> variable(void* module, const std::string& symbol) override {
        Variable found;
        const int status =
            CUNEST_TRY(cuModuleGetGlobal_v2, &found.address, &found.size, module, symbol.c_str());
        if (status == kNotFound) return std::nullopt;
        check("cuModuleGetGlobal", status);
        return found;
    }

    u64 resident_blocks(Kernel& kernel, u32 threads, u32 shared) override {
        allow_shared(kernel, shared);
        int blocks;
        CUNEST_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, kernel.handle, threads,
                    shared);
        return u64(blocks) * attribute(kProcessors);
    }

    void launch(Kernel& kernel, const LaunchConfig& c) override {
        allow_shared(kernel, c.shared + c.padding);
        // CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE and CU_LAUNCH_PARAM_END.
        const void* extra[] = {(void*)1, c.params, (void*)2, &c.param_bytes, nullptr};
        CUNEST_CALL(cuLaunchKernel, kernel.handle, c.grid.x, c.grid.y, c.grid.z, c.block.x,
                    c.block.y, c.block.z, c.shared + c.padding, c.stream, c.arguments,
                    c.param_bytes ? extra : nullptr);
    }

    std::shared_ptr<Replay> instantiate(const std::vector<Step>& steps) override {
        const Current current(*this);
        destroy_retired_graphs();
        const auto made = std::make_shared<GpuReplay>(*this);
        made->steps = steps;
        check("cuGraphCreate", cu_.cuGraphCreate(&made->graph, 0));
        NodeChain chain(cu_, context_, made->graph,
                        [this](const char* call, int status) { check(call, status); });
        for (const Step& step : steps) {
            Kernel kernel = step.kernel;
            allow_shared(kernel, step.config.shared + step.config.padding);
            if (step.slot) chain.store(step.slot, step.content);
            chain.launch(kernel, step.in(kDefaultStream));
        }
        check("cuGraphInstantiate",
              cu_.cuGraphInstantiateWithFlags(&made->executable, made->graph, 0));
        return made;
    }

    void replay(Replay& replay, Stream stream) override {
        const Current current(*this);
        GpuReplay& graph = static_cast<GpuReplay&>(replay);
        // One whose nodes change each other must be uploaded ahead of its first launch.
        if (!graph.uploaded) check("cuGraphUpload", cu_.cuGraphUpload(graph.executable, stream));
        graph.uploaded = true;
        check("cuGraphLaunch", cu_.cuGraphLaunch(graph.executable, stream));
    }

    // CUDA's default stack of 1 KiB holds only two or three levels of a tree's copy. If there is no
    // memory for more, the limit stays as it is.
    void enlarge_stacks(u64 wanted) override {
        const Current current(*this);
        u64 bytes = 0;
        if (!cu_.cuCtxGetLimit(&bytes, kStackLimit) && bytes < wanted)
            cu_.cuCtxSetLimit(kStackLimit, wanted);
    }

    void close(u64 address, u64 bytes) override {
        CUNEST_TRY(cuMemAddressFree, address, bytes);
        cu_.cuDevicePrimaryCtxRelease_v2(device_);
    }

private:
    // Makes our context current; it stays so in a thread that had none, as with CUDA's runtime. The
    // capture mode is relaxed, since in any other a query or an allocation spoils a graph that some
    // thread is capturing.
    struct Current {
        const Driver& cu;
        void* outer = nullptr;
        int mode = kRelaxedCapture;

        explicit Current(const Gpu& gpu) : cu(gpu.cu_) {
            cu.cuCtxGetCurrent(&outer);
            if (!outer) cu.cuCtxSetCurrent(gpu.context_);
            if (outer && (outer == gpu.context_ || cu.cuCtxPushCurrent_v2(gpu.context_))) {
                outer = nullptr;
            }
            cu.cuThreadExchangeStreamCaptureMode(&mode);
        }
        ~Current() {
            cu.cuThreadExchangeStreamCaptureMode(&mode);
            if (outer) cu.cuCtxPopCurrent_v2(&outer);
        }
    };

    // Handles are reused, since making and destroying one are not prompt.
    struct GpuEvent : Event {
        Gpu& gpu;
        void* handle = nullptr;

        explicit GpuEvent(Gpu& of) : gpu(of) {
            const std::lock_guard lock(gpu.unused_mutex_);
            if (gpu.unused_events_.empty()) return;
            handle = gpu.unused_events_.back();
            gpu.unused_events_.pop_back();
        }
        ~GpuEvent() override {
            const std::lock_guard lock(gpu.unused_mutex_);
            if (handle) gpu.unused_events_.push_back(handle);
        }
    };

    // Destroying a graph is not prompt either, so it is left to the making of the next.
    struct GpuReplay : Replay {
        Gpu& gpu;
        void *graph = nullptr, *executable = nullptr;
        bool uploaded = false;

        explicit GpuReplay(Gpu& of) : gpu(of) {}
        ~GpuReplay() override {
            const std::lock_guard lock(gpu.unused_mutex_);
            gpu.retired_graphs_.emplace_back(graph, executable);
        }
    };

    void destroy_retired_graphs() {
        std::unique_lock lock(unused_mutex_);
        const auto retired = std::exchange(retired_graphs_, {});
        lock.unlock();
        for (const auto& [graph, executable] : retired) {
            if (executable) cu_.cuGraphExecDestroy(executable);
            if (graph) cu_.cuGraphDestroy(graph);
        }
    }

    static void* handle_of(Event& event) { return static_cast<GpuEvent&>(event).handle; }

    static bool is_mapped(u64 address) {
        unsigned char resident;
        return address % 8 == 0 && !mincore((void*)(address & -u64(getpagesize())), 1, &resident);
    }

    [[noreturn]] static void refuse_stream(const std::string& reason) {
        throw Error(Error::kArgument, "stream: " + reason);
    }

    int attribute(int which) {
        int value;
        check("cuDeviceGetAttribute", cu_.cuDeviceGetAttribute(&value, which, device_));
        return value;
    }

    // More than 48 KiB has to be asked for.
    void allow_shared(Kernel& kernel, u32 bytes) {
        if (bytes <= kernel.allowed_shared) return;
        CUNEST_CALL(cuFuncSetAttribute, kernel.handle, kAllowedShared, kernel.max_dynamic_shared);
        kernel.allowed_shared = kernel.max_dynamic_shared;
    }

    void check(const char* call, int status) {
        if (status) fail(call, status);
    }

    [[noreturn, gnu::cold]] void fail(const std::string& call, int status) {
        if (status == kNotInitialized) refuse_after_fork();
        if (const auto fatal = kFatal.find(status); fatal != kFatal.end()) {
            const std::string kind = fatal->second.first;
            std::string text = fatal->second.second;
            text += ". CUDA cannot recover from that";
            if (!in_program) text += ", so only close() works in this process from now on";
            text += kind == "device-lost"
                        ? "."
                        : ". Run with " + std::string(checker()) + " to find the line.";
            throw kernel_error(kind, text);
        }
        const char* reason = nullptr;
        cu_.cuGetErrorString(status, &reason);
        const std::string text =
            call + ": " + (reason ? reason : "unknown error") + " (" + std::to_string(status) + ")";
        if (status == kNoMemory) {
            throw Error(Error::kMemory, text + "; free memory elsewhere" +
                                            (in_program ? "" : ", or call cn.trim()"));
        }
        if (status == kInvalidImage || status == kNoBinary) {
            throw Error(Error::kOther,
                        text +
                            "; an -arch option must suit this GPU, and nvcc must not be of a "
                            "later major version of CUDA than the driver: see `cunest info`");
        }
        const bool capture = status >= 900 && status <= 908;
        const bool misuse = capture || status == kInvalidHandle || status == kOutOfResources;
        throw Error(misuse ? Error::kArgument : Error::kOther, text);
    }

    const Driver cu_;
    int device_ = 0;
    void* context_ = nullptr;
    AllocationProperties memory_{};
    std::atomic<Stream> last_mapped_{0};
    std::mutex unused_mutex_;
    std::vector<void*> unused_events_;
    std::vector<std::pair<void*, void*>> retired_graphs_;
};

}  // namespace

std::unique_ptr<Device> open_gpu(const Driver& driver, int index) {
    const std::vector<Properties> gpus = driver.gpus();
    if (index < 0 || index >= int(gpus.size())) {
        throw Error(Error::kArgument, "device: expected a number from 0 to " +
                                          std::to_string(gpus.size() - 1) + ", got " +
                                          std::to_string(index));
    }
    return std::make_unique<Gpu>(driver, gpus[index]);
}

}  // namespace cunest::core
