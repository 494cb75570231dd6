// A C interface to `Module`, for the ctypes loader in backends/cpu/native.py.
#include <cstdio>
#include <stdexcept>

#include "../module.hpp"
#include "launch.hpp"

using namespace cunest::cpu;

namespace {

struct Stack {
    const char* image;
    std::size_t image_bytes;
    Address offsets[Trace::kDepth];
};

struct Failure {
    char kind[24], text[320];
    Index thread, block;
    Stack at, allocated, freed;
};

Stack flat(const CallStack& stack) {
    if (!stack.image) return {};
    Stack result{stack.image->data(), stack.image->size(), {}};
    std::copy(stack.offsets.begin(), stack.offsets.end(), result.offsets);
    return result;
}

}  // namespace

CUNEST_EXPORT Module* cunest_cpu_load(const char* image, std::size_t bytes, Failure* failure) {
    try {
        return new Module({image, bytes});
    } catch (const std::runtime_error& error) {
        std::snprintf(failure->text, sizeof(failure->text), "%s", error.what());
        return nullptr;
    }
}

CUNEST_EXPORT void cunest_cpu_unload(Module* module) { delete module; }

CUNEST_EXPORT const Entry* cunest_cpu_kernel(Module* module, const char* symbol) {
    return module->kernel(symbol);
}

CUNEST_EXPORT Module::Variable cunest_cpu_variable(Module* module, const char* symbol) {
    return module->variable(symbol).value_or(Module::Variable{});
}

CUNEST_EXPORT bool cunest_cpu_launch(Module* module, const Entry* kernel,
                                     const LaunchConfig* config, const char* params,
                                     Failure* failure) {
    const LaunchConfig& c = *config;
    const std::optional<KernelFault> fault = module->launch(
        *kernel, {c.grid, c.block, c.shared, c.padded_shared, c.workers, c.gather}, params);
    if (!fault) return true;
    *failure = {"",
                "",
                fault->thread,
                fault->block,
                flat(fault->at),
                flat(fault->allocated),
                flat(fault->freed)};
    std::snprintf(failure->kind, sizeof(failure->kind), "%s", fault->kind.c_str());
    std::snprintf(failure->text, sizeof(failure->text), "%s", fault->text.c_str());
    return false;
}

CUNEST_EXPORT Stack cunest_cpu_allocation_site(Address p) { return flat(allocation_site(p)); }
