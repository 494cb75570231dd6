// Kernel launches, from the host and from other kernels.
#include <cstdio>
#include <deque>

#include "access.hpp"
#include "crossing.hpp"
#include "findings.hpp"
#include "graphs.hpp"
#include "hosted.hpp"
#include "image.hpp"
#include "memory.hpp"
#include "order.hpp"
#include "state.hpp"

using namespace cunest::cpu;
using namespace cunest::cpu::program;

namespace {

// A launch of up to this many threads runs its blocks in order, so that its output does not vary.
constexpr Word kOrderedThreads = 1 << 14;

struct Shape {
    Index grid, block;
    std::size_t shared;
    cudaStream_t stream;
    const Site* site;
    void** args;
    // For a launch of the core's: see `CpuRuntime`.
    const void* packed = nullptr;
    unsigned padding = 0;
    bool is_of_core = false;  // the core has checked its shared bytes, and orders it
    bool cooperative = false;
};

// A stack, since an argument of one launch may make another.
std::vector<Shape>& shapes() { return per_thread<std::vector<Shape>>(); }

struct Job {
    struct alignas(256) Line {
        char bytes[256];
    };

    const char* name;
    Entry entry;
    Shape shape;
    std::vector<Line> params;
};

struct Children {
    std::mutex lock;
    std::deque<Job> jobs;
};

// On one multiprocessor.
int resident_blocks(unsigned threads, std::size_t shared) {
    const int by_threads = threads > kMaxThreads ? 0 : 64 / ((threads + 31) / 32);
    return std::min({32, by_threads, int(kMaxShared / std::max<size_t>(shared, 1))});
}

// Reports what a GPU would refuse.
cudaError_t check_shape(const Job& job) {
    const auto& [grid, block, shared, stream, site, args, packed, padding, is_of_core,
                 cooperative] = job.shape;
    const auto refused = [&](const char* cause, long long asked, long long most,
                             cudaError_t error = cudaErrorInvalidValue) {
        char shape[120];
        std::snprintf(shape, sizeof(shape), "<<<(%u, %u, %u), (%u, %u, %u)>>>", grid.x, grid.y,
                      grid.z, block.x, block.y, block.z);
        Finding("bad-launch", cause, job.shape.site)
            .text("call", job.name)
            .text("shape", shape)
            .number("asked", asked)
            .number("limit", most);
        return refuse(error);
    };
    const unsigned sizes[] = {block.x, block.y, block.z, grid.x, grid.y, grid.z};
    const unsigned limits[] = {1024, 1024, 64, 0x7fffffff, 65535, 65535};
    const Word threads =
        std::min<unsigned __int128>((unsigned __int128)block.x * block.y * block.z, 1ull << 62);
    if (std::count(std::begin(sizes), std::end(sizes), 0)) return refused("empty", 0, 1);
    if (const unsigned most = std::min(job.entry.max_block, kMaxThreads); threads > most) {
        return refused("threads", threads, most);
    }
    for (int i = 0; i < 6; ++i) {
        if (sizes[i] > limits[i]) return refused("dimension", sizes[i], limits[i]);
    }
    if (shared > device().shared_limit && !is_of_core) {
        return refused("shared", shared, device().shared_limit);
    }
    if (const Word blocks = Word(grid.x) * grid.y * grid.z; cooperative) {
        int processors, most = resident_blocks(threads, shared);
        cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
        if (blocks > Word(most *= processors)) {
            return refused("cooperative", blocks, most, cudaErrorCooperativeLaunchTooLarge);
        }
    }
    if (!stream_exists(stream)) return refused("stream", 0, 0, cudaErrorInvalidResourceHandle);
    return cudaSuccess;
}

// For a fault that the processor raised, in code that has no hooks.
void explain(const Fault& fault, const char* name) {
    const std::string_view kind = fault.kind;
    const Site* site = site_of(fault.trace, image);
    const auto recorded = hosted() ? hosted()->state() : cunest::program::HeapState{};
    if (!is_checking() && !recorded.fault_kind) {
        std::fprintf(stderr, "cunest: kernel %s %s; `cunest check` finds the line\n", name,
                     fault.text);
    }
    if (kind == "trap") {
        if (recorded.fault_kind) {
            Finding(recorded.fault_kind, "recorded", site).text("reason", recorded.fault_text);
        }
        device().sticky = cudaErrorLaunchFailure;
    } else if (kind == "null-deref") {
        report_null({fault.address, 0, Use::kRead}, site);
    } else if (kind == "bad-barrier") {
        Finding("bad-barrier", "not-cooperative", site).in_kernel(fault.thread, fault.block);
        device().sticky = cudaErrorLaunchFailure;
    } else if (kind == "stack-overflow") {
        Finding("stack-overflow", "kernel-stack", site).in_kernel(fault.thread, fault.block);
    } else if (kind == "invalid-access" && mirrors[int(Side::kHost)].holds(fault.address)) {
        Finding("device-deref", "host-function", site).in_kernel(fault.thread, fault.block);
    } else if (kind == "invalid-access") {
        Finding("crash", "in-kernel", site).text("reason", fault.text);
    } else {
        give_up((std::string("a kernel ") + fault.text).c_str(), site);
    }
    if (!device().sticky) device().sticky = cudaErrorIllegalAddress;
}

void execute(const Job& job, cudaStream_t stream) {
    const Shape& shape = job.shape;
    const unsigned shared = unsigned(shape.shared);
    Launch launch{{shape.grid, shape.block, shared, shared + shape.padding, 0, true},
                  &job.entry,
                  job.params[0].bytes,
                  &image,
                  is_checking() ? &checker() : nullptr};
    if (is_checking() && launch.blocks() <= kOrderedThreads / launch.threads()) launch.workers = 1;
    if ((launch.cooperative = shape.cooperative)) launch.workers = launch.blocks();
    // A nest orders its own launches, by means that are not seen here.
    if (shape.is_of_core) host_waits_for_all();
    Operation operation(stream, job.name, shape.site, true);
    launch.races = operation.watch();
    begin_kernel(job.name, shape.site);
    if (!run(launch) && !device().sticky) explain(launch.fault, job.name);
    if (shape.is_of_core) host_waits_for_all();
    write_counts();
    if (device().sticky) mute_findings(true);
}

// A kernel's own launches run after it, which is one of the orders that CUDA allows.
void execute_with_children(const Job& job, cudaStream_t stream) {
    if (is_checking()) settle_host_stores();
    std::lock_guard guard(device().busy);
    const VariablesOpen open;
    std::deque<Job>& children = forever<Children>().jobs;
    for (execute(job, stream); !children.empty(); children.pop_front()) {
        if (!device().sticky) execute(children.front(), stream);
    }
}

}  // namespace

void cunest::cpu::program::kill_kernel(cudaError_t error) {
    device().sticky = error;
    Worker::running()->launch().stopped = true;
    Worker::running()->leave();
}

CUNEST_EXPORT void cunest_check_configure(dim3 grid, dim3 block, size_t shared,
                                          cudaStream_t stream) {
    shapes().push_back(
        {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared, stream, here(), nullptr});
}

CUNEST_EXPORT void cunest_check_launch(const char* name, const Entry* entry,
                                       const Argument* arguments, unsigned count) {
    if (shapes().empty()) give_up("a kernel was called without <<<...>>>");
    Job job{name, *entry, shapes().back(), {}};
    shapes().pop_back();
    if (status() || check_shape(job)) return;

    job.params.resize(entry->param_bytes / sizeof(Job::Line) + 1);
    char* const params = job.params[0].bytes;
    if (job.shape.packed) std::memcpy(params, job.shape.packed, entry->param_bytes);
    for (unsigned i = 0; i < count && !job.shape.packed; ++i) {
        const Argument& argument = arguments[i];
        const void* value = argument.is_reference ? &argument.address : argument.address;
        std::memcpy(params + argument.offset, job.shape.args ? job.shape.args[i] : value,
                    argument.size);
    }
    if (on_device()) {
        std::lock_guard guard(forever<Children>().lock);
        forever<Children>().jobs.push_back(std::move(job));
        return;
    }
    if (is_checking()) carry_over({Address(params), entry->param_bytes}, Side::kDevice);
    if (!is_capturing(job.shape.stream)) return execute_with_children(job, job.shape.stream);
    capture(job.shape.stream, [job](cudaStream_t stream) {
        return status() ?: (execute_with_children(job, stream), cudaSuccess);
    });
}

// Calls a kernel's stub, which launches the last of `shapes()`.
static cudaError_t call_stub(const void* kernel) {
    const cudaError_t earlier = cudaGetLastError();
    reinterpret_cast<void (*)()>(kernel)();
    const cudaError_t error = cudaPeekAtLastError();
    if (!error) refuse(earlier);
    return error;
}

static cudaError_t launch_by_address(const void* kernel, dim3 grid, dim3 block, void** args,
                                     size_t shared, cudaStream_t stream, bool cooperative) {
    if (!image.extent.holds(Address(kernel))) return refuse(cudaErrorInvalidDeviceFunction);
    cunest_check_configure(grid, block, shared, stream);
    shapes().back().args = args, shapes().back().cooperative = cooperative;
    return call_stub(kernel);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** args, size_t shared,
                             cudaStream_t stream) {
    return launch_by_address(kernel, grid, block, args, shared, stream, false);
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** args,
                                        size_t shared, cudaStream_t stream) {
    return launch_by_address(kernel, grid, block, args, shared, stream, true);
}

const cunest::program::CpuRuntime cunest_cpu_runtime{
    [](const void* kernel, const unsigned* grid, const unsigned* block, unsigned shared,
       unsigned padding, Word stream, const void* packed, void** arguments) {
        shapes().push_back({{grid[0], grid[1], grid[2]},
                            {block[0], block[1], block[2]},
                            shared,
                            cudaStream_t(stream),
                            here(),
                            arguments,
                            packed,
                            padding,
                            true});
        const cudaError_t error = call_stub(kernel);
        return error ? cudaGetErrorString(error) : nullptr;
    },
    [] {
        const std::lock_guard guard(device().busy);
        host_waits_for_all();
        const cudaError_t error = waited(device().sticky);
        return error ? cudaGetErrorString(error) : nullptr;
    },
    [](const void* p) { return device_only(Address(p)); }};

// The larger limit then holds for every kernel.
cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute attribute, int value) {
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
        if (unsigned(value) > kMaxShared) return refuse(cudaErrorInvalidValue);
        device().shared_limit = std::max<std::size_t>(device().shared_limit, value);
    }
    return status();
}

cudaError_t cudaFuncSetCacheConfig(const void*, cudaFuncCache) { return status(); }

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int threads,
                                                          size_t shared) {
    if (threads <= 0) return refuse(cudaErrorInvalidValue);
    return give(blocks, resident_blocks(threads, shared));
}
