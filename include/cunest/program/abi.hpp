// What a program's source files and the core know of each other. The core links no CUDA runtime,
// so each file lends it the few calls of that which it needs.
#pragma once

#pragma GCC visibility push(default)
namespace cunest::program {

// The emulator's CUDA runtime, for a program on the CPU. An error is its text, and success null.
struct CpuRuntime {
    // It takes either form of the arguments. A fault of the kernel shows only in later calls.
    const char* (*launch)(const void* kernel, const unsigned* grid, const unsigned* block,
                          unsigned shared, unsigned padding, unsigned long long stream,
                          const void* packed, void** arguments);
    const char* (*synchronize)();
    bool (*is_device_memory)(const void* address);
};

// One source file. Without -rdc, each has its own variables and kernels on each device.
struct Unit {
    // The calling thread's, or -1 if CUDA does not start.
    int (*current_device)();
    // The address of its `cunest_context` there. Null if the file's code cannot be loaded.
    void* (*context_on)(int device);
    // What the device launches for a __global__ function, or null.
    const void* (*function_on)(int device, const void* kernel);
    // The __global__ function of that name in heap/service.cuh. Null if this file does not have it.
    const void* (*service)(const char* name);
    const CpuRuntime* on_cpu = nullptr;
};

void add(const Unit& unit) noexcept;
void remove(const Unit& unit) noexcept;

// Gives the current device its heap, and tells every file where that is.
void attach(const Unit& caller) noexcept;
// The same ahead of a launch, whose requests for memory are then answered quickly.
void before_launch(const Unit& caller) noexcept;
// Prints what kernels have left to report.
void after_wait() noexcept;

enum class Freed { kNotOurs, kFreed, kRefused };
// For cudaFree. It waits for the device if the address is in a heap.
Freed free_block(void* address) noexcept;
bool is_in_heap(const void* address) noexcept;
// Gives pooled memory back to the driver. False if there was none.
bool trim(const Unit& caller) noexcept;
// Ends the current device's heap and nests.
void reset(const Unit& caller) noexcept;

// The last cudaLimitMallocHeapSize that was set, or 0. It limits nothing.
unsigned long long& heap_size_limit() noexcept;

// For the emulator, which has one device.
struct HeapState {
    unsigned long long arena;  // 0 before the first launch
    // What the heap or a container has recorded before it trapped, or null.
    const char *fault_kind, *fault_text;
};
HeapState heap_state() noexcept;
// Whether the table has memory for the entry of that address's slab.
bool has_entry(unsigned long long address) noexcept;
// Each live block of the process's heap.
void for_each_block(void (*visit)(unsigned long long address, unsigned long long size)) noexcept;

}  // namespace cunest::program
#pragma GCC visibility pop
