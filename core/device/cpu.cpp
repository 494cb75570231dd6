// The CPU as a device. Everything happens at once, so it has no events and its streams do nothing.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "device.hpp"

namespace cunest::core {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr u32 kMaxThreads = 1024, kMaxParamBytes = 32764;

// The machine's memory, or its container's.
u64 physical_memory() {
    u64 total = u64(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGE_SIZE), limit;
    for (const std::string name : {"memory.max", "memory/memory.limit_in_bytes"}) {
        if (std::ifstream("/sys/fs/cgroup/" + name) >> limit) total = std::min(total, limit);
    }
    return total;
}

bool is_interrupted() {
    try {
        return Interruptible::check(), false;
    } catch (const Interrupted&) {
        return true;
    }
}

class Cpu : public Device {
public:
    Cpu() {
        name = "the CPU";
        total_memory = physical_memory() / 4 * 3;  // the rest is for the host and the system
        survives_faults = true;
    }

    u64 reserve(u64 bytes) override {
        void* range = mmap(nullptr, bytes + heap::kSlabBytes, PROT_NONE, kAnonymous, -1, 0);
        if (range == MAP_FAILED) return 0;
        return (u64(range) + heap::kSlabBytes - 1) & -u64(heap::kSlabBytes);
    }

    bool map(u64 address, u64 bytes) override {
        if (bytes > available() || mprotect((void*)address, bytes, PROT_READ | PROT_WRITE)) {
            return false;
        }
        mapped_ += bytes;
        return true;
    }

    void unmap(u64 address, u64 bytes) override {
        mmap((void*)address, bytes, PROT_NONE, kAnonymous | MAP_FIXED, -1, 0);
        mapped_ -= bytes;
    }

    void close(u64 address, u64 bytes) override { munmap((void*)address, bytes); }

    // The system promises more memory than it has, so the count is kept here.
    u64 available() override { return total_memory - mapped_; }

    char* allocate_pinned(u64 bytes) override {
        void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, kAnonymous, -1, 0);
        if (memory != MAP_FAILED) return static_cast<char*>(memory);
        throw Error(Error::kMemory,
                    "cannot allocate " + with_commas(bytes) + " bytes of host memory");
    }

    EventPtr create_event() override { return nullptr; }
    void record_event(Event&, Stream) override {}
    bool record_everywhere(Event&, bool) override { return true; }
    bool query(Event&) override { return true; }
    void stream_wait(Stream, Event&) override {}
    void synchronize(Stream) override {}

    void copy(Copy, u64 target, u64 source, u64 bytes, Stream) override {
        if (bytes) std::memmove((void*)target, (void*)source, bytes);
    }
    void zero(u64 target, u64 bytes, Stream) override {
        if (bytes) std::memset((void*)target, 0, bytes);
    }
    void store(u64 target, u32 word, Stream) override {
        __atomic_store_n((u32*)target, word, __ATOMIC_RELAXED);
    }

    void* load(const std::string& image) override {
        try {
            return new cpu::Module(image);
        } catch (const std::runtime_error& error) {
            throw Error(Error::kCompile, std::string("could not load the module: ") + error.what());
        }
    }

    void unload(void* module) override { delete static_cast<cpu::Module*>(module); }

    std::optional<Kernel> kernel(void* module, const std::string& symbol) override {
        const cpu::Entry* entry = static_cast<cpu::Module*>(module)->kernel(symbol);
        if (!entry) return std::nullopt;
        return Kernel{module, entry,          symbol, std::min(entry->max_block, kMaxThreads),
                      0,      cpu::kMaxShared};
    }

    std::optional<Variable> variable(void* module, const std::string& symbol) override {
        const auto found = static_cast<cpu::Module*>(module)->variable(symbol);
        return found ? std::optional(Variable{found->address, found->size}) : std::nullopt;
    }

    u64 resident_blocks(Kernel&, u32, u32) override { return 1; }

    void read_environment() override {
        const char* warps = std::getenv("CUNEST_CPU_WARPS");
        const char* threads = std::getenv("CUNEST_CPU_THREADS");
        if (threads && threads[std::strspn(threads, "0123456789")]) {
            throw Error(Error::kArgument, "CUNEST_CPU_THREADS must be a number of threads, not '" +
                                              std::string(threads) + "'");
        }
        workers_ = threads ? std::min(std::strtoul(threads, nullptr, 10), 256ul) : 0;
        gather_ = warps && !std::strcmp(warps, "gather");
    }

    void launch(Kernel& kernel, const LaunchConfig& c) override {
        const auto& entry = *static_cast<const cpu::Entry*>(kernel.handle);
        if (c.param_bytes < entry.param_bytes || entry.param_bytes > kMaxParamBytes) {
            throw Error(Error::kArgument,
                        "the kernel takes " + std::to_string(entry.param_bytes) +
                            " bytes of arguments, got " + std::to_string(c.param_bytes) +
                            "; a kernel may take at most " + std::to_string(kMaxParamBytes));
        }
        cpu::Index grid = c.grid;
        if (c.covers.address)
            grid.x = detail::blocks_to_cover((void*)c.covers.address, c.covers.kind, c.block.x);
        const auto poll = Interruptible::is_on() && !c.runs_whole ? is_interrupted : nullptr;
        const cpu::LaunchConfig config{grid,     c.block, c.shared, c.shared + c.padding,
                                       workers_, gather_, poll};
        auto fault = static_cast<cpu::Module*>(kernel.module)->launch(entry, config, c.params);
        if (!fault) return;
        if (fault->kind == "interrupted") throw Interrupted();
        KernelError error = kernel_error(fault->kind, "");
        error.kernel = kernel.symbol;
        error.on_cpu = std::move(fault);
        throw error;
    }

private:
    std::atomic<u64> mapped_{0};
    std::atomic<u32> workers_{0};
    std::atomic<bool> gather_{false};
};

// The emulator's CUDA runtime behaves as a GPU's does: after a fault it refuses all work.
class ProgramCpu final : public Cpu {
public:
    explicit ProgramCpu(const program::CpuRuntime& runtime) : runtime_(runtime) {
        survives_faults = false;
    }

    void synchronize_all() override {
        if (const char* error = runtime_.synchronize()) fail(error);
    }

    Kernel kernel_of(const void* function) override {
        return {nullptr, function, {}, kMaxThreads, 0, cpu::kMaxShared};
    }

    void launch(Kernel& kernel, const LaunchConfig& c) override {
        const char* error = runtime_.launch(kernel.handle, &c.grid.x, &c.block.x, c.shared,
                                            c.padding, c.stream, c.params, c.arguments);
        if (!error) return;
        synchronize_all();
        throw Error(Error::kArgument, std::string("the launch was refused: ") + error);
    }

private:
    [[noreturn]] void fail(const std::string& error) {
        throw kernel_error("trap", error + ". CUDA cannot recover from that. Run with " +
                                       checker() + " to find the line.");
    }

    const program::CpuRuntime& runtime_;
};

}  // namespace

std::unique_ptr<Device> open_cpu(const program::CpuRuntime* runtime) {
    if (runtime) return std::make_unique<ProgramCpu>(*runtime);
    return std::make_unique<Cpu>();
}

}  // namespace cunest::core
