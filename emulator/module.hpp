// The emulator as the core sees it: what CUDA's driver does for a cubin, for a shared object that
// compile/cpu built.
#pragma once

#include <cstdint>
#include <cunest/cpu/abi.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace cunest::cpu {

constexpr unsigned kMaxShared = 227 << 10;

// Calls within one module, innermost first, as offsets in its file. No image means "unknown".
struct CallStack {
    std::shared_ptr<const std::string> image;
    std::vector<std::uintptr_t> offsets;
};

struct KernelFault {
    std::string kind, text;  // such as "out-of-bounds", and "wrote 4 bytes to ..."
    Index thread, block;
    CallStack at;
    CallStack allocated, freed;  // of the block concerned, in a checked module
    CallStack other;             // the second place of a race or a bad barrier
};

struct LaunchConfig {
    Index grid, block;
    unsigned shared;
    unsigned padded_shared;  // what cunest_cpu_padded_shared() gives: see heap/context.cuh
    unsigned workers;        // 0 is one for each core
    bool gather;             // whether __activemask() waits for the rest of the warp
    // The launching thread calls this about every 20 ms, on its own stack and with no lock held, so
    // it may launch other kernels. It must return. True stops every thread of the kernel, and gives
    // a fault of the kind "interrupted". Such a launch uses SIGURG, which must not be blocked.
    bool (*interrupted)() = nullptr;
};

class Module {
public:
    struct Variable {
        std::uintptr_t address;
        std::size_t size;
    };

    // Throws std::runtime_error with the system's reason.
    explicit Module(std::string image);
    ~Module();

    // Null if there is no such kernel. The entry lasts as long as the module.
    const Entry* kernel(const std::string& symbol) const;
    // A __device__ or __constant__ variable, a function's static one, or one named `cunest_*`.
    std::optional<Variable> variable(const std::string& symbol) const;

    // Returns when the kernel has ended. Any number of threads may launch at once.
    std::optional<KernelFault> launch(const Entry& kernel, const LaunchConfig& config,
                                      const void* params) const;

private:
    struct State;
    const std::unique_ptr<State> state_;
};

// Where a checked kernel allocated the live block at `address`.
CallStack allocation_site(std::uintptr_t address);

}  // namespace cunest::cpu
#pragma GCC visibility pop
