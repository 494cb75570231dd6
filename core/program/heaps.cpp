#include "heaps.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/process.hpp"

namespace cunest::core {
namespace {

using program::Unit;

constexpr int kMostDevices = 64;

struct Program {
    struct File {
        const Unit* unit;
        std::set<const ProgramHeap*> attached;
    };

    // Locks are taken in this order: `opening`, an arena's service, `files_mutex`.
    std::mutex opening, files_mutex;
    std::vector<File> files;
    std::atomic<const Unit*> any_unit{nullptr};
    std::atomic<u64> version{1};  // of `files`
    std::atomic<ProgramHeap*> heaps[kMostDevices] = {};
    std::atomic<bool> exiting{false};
};

// Files are added before `main`, and used by static destructors.
Program& the_program() {
    static Program& program = *new Program;
    return program;
}

Context& open_context(int index, const program::CpuRuntime* on_cpu) {
    Process& process = Process::get();
    if (!on_cpu && !process.driver()) {
        throw Error(Error::kOther, "no NVIDIA driver has a usable GPU");
    }
    auto device = on_cpu ? open_cpu(on_cpu) : open_gpu(*process.driver(), index);
    device->in_program = true;
    return process.adopt(std::move(device));
}

}  // namespace

void complain(const std::string& text) noexcept {
    std::fprintf(stderr, "cunest: %s\n", text.c_str());
}

ProgramHeap::ProgramHeap(Context& context, const program::CpuRuntime* on_cpu)
    : context(context), nest(*context.default_heap()), on_cpu(on_cpu) {
    slots_ = NestHeap(context.arena, std::nullopt).slab;
    module = Module::of_program(context, context.arena.address_of(slots_));
    forget_kernels();
    nest.before_capture();
}

void ProgramHeap::add(const Unit& unit) {
    Program& program = the_program();
    const std::lock_guard lock(program.files_mutex);
    program.files.push_back({&unit, {}});
    program.any_unit = program.files[0].unit;
    ++program.version;
}

// A library is being unloaded. At exit the code stays, and later destructors may still launch it.
void ProgramHeap::remove(const Unit& unit) {
    Program& program = the_program();
    if (program.exiting) return;
    {
        const std::lock_guard lock(program.files_mutex);
        auto& files = program.files;
        const auto is_it = [&](const Program::File& file) { return file.unit == &unit; };
        files.erase(std::remove_if(files.begin(), files.end(), is_it), files.end());
        program.any_unit = files.empty() ? nullptr : files[0].unit;
    }
    for_each([](ProgramHeap& heap) { heap.forget_kernels(); });
}

void ProgramHeap::forget_kernels() {
    context.arena.set_service([this](const std::string& name) { return service(name); });
    const std::lock_guard lock(functions_mutex_);
    functions_.clear();
}

bool ProgramHeap::is_exiting() { return the_program().exiting; }

ProgramHeap* ProgramHeap::on(int device) {
    ProgramHeap* heap = u32(device) < kMostDevices ? the_program().heaps[device].load() : nullptr;
    return heap && !heap->context.inherited ? heap : nullptr;
}

ProgramHeap* ProgramHeap::holding(u64 address) {
    ProgramHeap* found = nullptr;
    for_each([&](ProgramHeap& heap) {
        if (address - heap.context.arena.base < heap::kArenaBytes) found = &heap;
    });
    return found;
}

ProgramHeap& ProgramHeap::current(const Unit* caller) {
    Program& program = the_program();
    if (!caller) caller = program.any_unit;
    if (!caller) {
        throw Error(Error::kOther, "no source file was compiled with `cunest config --cflags`");
    }
    const int device = caller->current_device();
    if (u32(device) >= kMostDevices) {
        throw Error(Error::kClosed,
                    "CUDA has no usable device; `cunest run` uses the CPU where there is no GPU");
    }
    ProgramHeap* heap = on(device);
    return heap && heap->units_attached_ == program.version ? *heap : attach(device, *caller);
}

ProgramHeap& ProgramHeap::attach(int device, const Unit& caller) {
    Program& program = the_program();
    const std::lock_guard opening(program.opening);
    if (!on(device)) {
        // This starts CUDA's runtime, whose exit hook must come before ours so as to run after it.
        caller.context_on(device);
        program.heaps[device] = new ProgramHeap(open_context(device, caller.on_cpu), caller.on_cpu);
        devices_ = std::max(devices_.load(), device + 1);
        [[maybe_unused]] static const int registered = std::atexit(at_exit);
    }
    ProgramHeap& heap = *on(device);
    const std::lock_guard lock(program.files_mutex);
    bool all = true;
    for (auto& [unit, attached] : program.files) {
        if (attached.count(&heap)) continue;
        // A static constructor may get here before CUDA has heard of a later file.
        void* context = unit->context_on(device);
        all = all && context;
        if (!context) continue;
        heap.context.arena.attach(u64(context), heap.nest.heap.slab, heap.slots_);
        attached.insert(&heap);
    }
    if (all) heap.units_attached_ = program.version.load();
    return heap;
}

void ProgramHeap::at_exit() {
    the_program().exiting = true;
    for_each([](ProgramHeap& heap) { heap.report(); });
}

void ProgramHeap::before_launch() {
    context.arena.pool.forget_refusals();
    context.growth.expect_kernels();
    if (!is_exiting()) return;
    // A static destructor is launching, after the exit hook has ended the growth threads. A hook
    // that is added now runs as soon as that destructor returns.
    static std::atomic<bool> resumed{false};
    if (resumed.exchange(true)) return;
    for_each([](ProgramHeap& heap) { heap.context.growth.resume(); });
    std::atexit([] {
        for_each([](ProgramHeap& heap) { heap.context.growth.stop(), heap.report(); });
        resumed = false;
    });
}

Kernel ProgramHeap::service(const std::string& name) {
    const std::lock_guard lock(the_program().files_mutex);
    for (const auto& [unit, attached] : the_program().files) {
        const void* kernel = attached.count(this) ? unit->service(name.c_str()) : nullptr;
        if (const void* found =
                kernel ? unit->function_on(context.device.index, kernel) : nullptr) {
            return context.device.kernel_of(found);
        }
    }
    context.device.synchronize_all();
    throw Error(Error::kOther, "the program has no code for " + context.device.name +
                                   "; build it with -arch=native");
}

// A shared library may have a CUDA runtime of its own, which alone knows its kernels.
std::shared_ptr<Function> ProgramHeap::function(const void* kernel) {
    const std::lock_guard lock(functions_mutex_);
    if (const auto known = functions_.find(kernel); known != functions_.end()) return known->second;
    const std::lock_guard files(the_program().files_mutex);
    for (const Program::File& file : the_program().files) {
        if (const void* found = file.unit->function_on(context.device.index, kernel)) {
            const Function function{module, context.device.kernel_of(found)};
            return functions_[kernel] = std::make_shared<Function>(function);
        }
    }
    context.device.synchronize_all();
    throw Error(Error::kArgument, "launch: the function is not __global__, or has no code for " +
                                      context.device.name + "; build it with -arch=native");
}

void ProgramHeap::report() {
    const heap::Mailroom& mailroom = context.arena.mailroom;
    if (mailroom.fault.kind && !reported_fault_.exchange(true)) {
        // A failed `new` is a failed allocation too.
        if (mailroom.fault.kind == heap::kFailedNew) reported_failure_ = true;
        if (const auto fault = context.device.recorded_fault()) {
            complain(fault->first + ": " + fault->second);
        }
    }
    if (nest.heap.has_failure() && !reported_failure_.exchange(true)) {
        complain(nest.heap.failure());
    }
    if (mailroom.foreign_free && !reported_foreign_.exchange(true)) {
        complain("invalid-free: a kernel freed " + in_hex(mailroom.foreign_free) +
                 ", which is not from cunest's heap, and was left alone; it is from cudaMalloc in "
                 "host code, from a file that was built without cunest, or no block at all");
    }
}

void ProgramHeap::reset() {
    try {
        context.device.synchronize_all();
    } catch (const Error&) {
        // A reset is how a program gets over a fault.
    }
    report();
    context.growth.stop();
    context.inherited = true;
    context.arena.pool.unmap_all();
    context.device.close(context.arena.base, heap::entry_offset(heap::kSlabs));
}

}  // namespace cunest::core
