// A deferring device whose kernels are host functions, so that these tests need no compiler.
#pragma once

#include <cstring>

#include "core/nest/module.hpp"
#include "deferring_device.hpp"
#include "testing.hpp"

namespace cunest::test {

// It is given the slab of the launch's owner, found as heap/context.cuh finds it.
using Body = std::function<void(u32 owner)>;

// The deferring device pretends that another library is capturing this stream.
constexpr Stream kCaptured = 999;

class HostKernels : public ForwardingDevice {
public:
    HostKernels() : ForwardingDevice(open_cpu()) {}

    void* load(const std::string&) override { return new Code{}; }
    void unload(void* module) override { ++unloaded, delete static_cast<Code*>(module); }

    std::optional<Kernel> kernel(void* module, const std::string& symbol) override {
        return Kernel{module, nullptr, symbol, 1024, 0, 227 << 10};
    }

    std::optional<Variable> variable(void* module, const std::string& symbol) override {
        Code& code = *static_cast<Code*>(module);
        return Variable{symbol == "cunest_owners" ? u64(code.owners) : u64(&code.context), 0};
    }

    // Like a GPU of one multiprocessor with 228 KiB of shared memory, in units of 128 bytes.
    u64 resident_blocks(Kernel&, u32, u32 shared) override {
        return (228 << 10) / (1024 + (shared + 127) / 128 * 128);
    }

    bool is_capturing(Stream stream) override { return stream == kCaptured; }

    // The service kernels do nothing here.
    void launch(Kernel& kernel, const LaunchConfig& config) override {
        if (kernel.symbol != "run") return;
        const Code& code = *static_cast<Code*>(kernel.module);
        const u32 bytes = last_shared = config.shared + config.padding;
        Body* body;
        std::memcpy(&body, config.params, sizeof body);
        const u32 slot = __atomic_load_n(&code.owners[bytes % heap::kOwnerSlots], __ATOMIC_RELAXED);
        (*std::unique_ptr<Body>(body))(heap::owner_in(slot, bytes, code.context.default_owner));
    }

    std::atomic<u32> last_shared{0}, unloaded{0};

private:
    struct Code {
        heap::ModuleContext context;
        u32 owners[heap::kOwnerSlots];
    };
};

struct Bench {
    explicit Bench(bool foreign_launches = false)
        : module(Module::load(context, "", foreign_launches)) {
        context.arena.set_service_image("service");
    }

    // With no nests, it is a launch that cunest did not make.
    void run(std::vector<Nest*> nests, Stream stream, Body body, u32 shared = 0, u32 blocks = 1,
             Keep arguments = {}) {
        const Body* param = new Body(std::move(body));
        Launch launch{{{blocks, 1, 1}, {1, 1, 1}, shared, 0, stream, &param, sizeof param}, nests};
        launch.owner = nests.empty() ? nullptr : nests[0];
        launch.arguments = std::move(arguments);
        module->launch(function, launch);
        last_config = launch.config;
    }

    HostKernels& kernels = *new HostKernels;
    DeferringDevice& device = *new DeferringDevice(std::unique_ptr<Device>(&kernels));
    Context& context = Process::get().adopt(std::unique_ptr<Device>(&device));
    static inline thread_local LaunchConfig last_config;
    Pool& pool = context.arena.pool;
    std::shared_ptr<Module> module;
    Function function = *module->function("run");
};

}  // namespace cunest::test
