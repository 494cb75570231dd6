// A C++ program's source files, and the heap that they share on each device.
#pragma once

#include <cunest/host/abi.hpp>
#include <cunest/program/abi.hpp>

#include "core/nest/module.hpp"

namespace cunest::core {

// Like its context, it is never destroyed.
class ProgramHeap {
public:
    // That of the current device, opened at the first call, with every file attached to it. Without
    // a `caller`, any file is asked which device that is.
    static ProgramHeap& current(const program::Unit* caller = nullptr);
    // Null unless it is open.
    static ProgramHeap* on(int device);
    static ProgramHeap* holding(u64 address);
    template <class Visit>
    static void for_each(Visit visit) {
        for (int device = 0; device < devices_; ++device) {
            if (ProgramHeap* heap = on(device)) visit(*heap);
        }
    }

    static void add(const program::Unit& unit);
    static void remove(const program::Unit& unit);
    // CUDA may have shut down, so destructors leave the device alone.
    static bool is_exiting();

    void before_launch();
    std::shared_ptr<Function> function(const void* kernel);
    // Prints one line for each kind of failure that kernels have had, once.
    void report();
    void reset();

    Context& context;
    Nest& nest;  // for what plain launches allocate
    const program::CpuRuntime* const on_cpu;
    std::shared_ptr<Module> module;

private:
    ProgramHeap(Context& context, const program::CpuRuntime* on_cpu);
    static ProgramHeap& attach(int device, const program::Unit& caller);
    static void at_exit();
    void forget_kernels();
    Kernel service(const std::string& name);

    static inline std::atomic<int> devices_{0};  // one more than the last that was opened

    u32 slots_ = 0;                       // the slab that holds the owner slots
    std::atomic<u64> units_attached_{0};  // as of this version of the list
    std::atomic<bool> reported_failure_{false}, reported_fault_{false}, reported_foreign_{false};
    std::mutex functions_mutex_;
    std::map<const void*, std::shared_ptr<Function>> functions_;
};

// One line on standard error.
void complain(const std::string& text) noexcept;

}  // namespace cunest::core
