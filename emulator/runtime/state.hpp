// What the calls of the CUDA runtime share. All work is done when it is issued, in that order,
// which is one of the schedules that streams allow.
#pragma once

#include <mutex>
#include <string>

#include "../checks/traces.hpp"
#include "../executor/worker.hpp"
#include "cunest/cpu/toolkit/cuda_runtime_api.h"

namespace cunest::cpu::program {

inline bool on_device() { return Worker::running(); }

// A file in the folder that `cunest check` made for this run.
std::string run_file(const char* name);

constexpr std::size_t kDeviceBytes = std::size_t(8) << 30;
constexpr std::size_t kDefaultHeap = 8 << 20;
constexpr std::size_t kDefaultShared = 48 << 10;

struct Device {
    // Held while a kernel or a copy runs.
    std::recursive_mutex busy;
    // The error with which a kernel died. All work is refused with it until the device is reset.
    std::atomic<cudaError_t> sticky{cudaSuccess};
    std::atomic<std::size_t> heap_limit{kDefaultHeap};
    std::atomic<bool> heap_in_use{false};
    std::atomic<std::size_t> shared_limit{kDefaultShared};
};

inline Device& device() { return forever<Device>(); }

// Records `error` for cudaGetLastError, and returns it.
cudaError_t refuse(cudaError_t error);

inline cudaError_t status() {
    probe_stack();
    return device().sticky ? refuse(device().sticky) : cudaSuccess;
}

// Ends the running kernel as a GPU would.
[[noreturn]] void kill_kernel(cudaError_t error);

// Stores the result of the runtime's function `call`, checked like a store of the program's own.
cudaError_t give_bytes(void* target, const void* value, std::size_t bytes, const char* call);

template <class T>
cudaError_t give(T* target, const std::remove_cv_t<T>& value,
                 const char* call = __builtin_FUNCTION()) {
    return give_bytes(target, &value, sizeof(T), call);
}

// The work of cudaMalloc, cudaFree and their kin.
cudaError_t allocate_into(void** target, Space space, std::size_t bytes, const char* call);
cudaError_t free_from(void* p, std::initializer_list<Space> spaces, const char* call);
void leave_pool(Address p);

cudaStream_t new_stream(unsigned flags);
bool stream_exists(cudaStream_t stream);
void forget_streams();
void report_leaks();
void print_kernel_output();

// For a call that waits for the device.
inline cudaError_t waited(cudaError_t result) {
    print_kernel_output();
    return result;
}

}  // namespace cunest::cpu::program
