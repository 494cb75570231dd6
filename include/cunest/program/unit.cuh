// Makes this source file known to the core.
#pragma once

#include "abi.hpp"

// Templates, so that a file compiles only those that it names.
#define CUNEST_SERVICE \
    template <int = 0> \
    static __global__
#include "../heap/service.cuh"
#undef CUNEST_SERVICE

extern "C" __host__ cudaError_t __real_cudaGetFuncBySymbol(cudaFunction_t*, const void*);

namespace cunest::program {

// Calls `call` with that device current, and leaves no error for the program to find.
template <class Call>
static void on_device(int device, Call call) {
    const cudaError_t earlier = cudaPeekAtLastError();
    int outer = device;
    cudaGetDevice(&outer);
    if (outer != device) cudaSetDevice(device);
    call();
    if (outer != device) cudaSetDevice(outer);
    if (earlier == cudaSuccess) cudaGetLastError();
}

static int current_device() {
    int device;
    return cudaGetDevice(&device) == cudaSuccess ? device : -1;
}

static void* context_on(int device) {
    void* address = nullptr;
    on_device(device, [&] { cudaGetSymbolAddress(&address, cunest_context); });
    return address;
}

static const void* function_on(int device, const void* kernel) {
    cudaFunction_t function = nullptr;
    on_device(device, [&] { __real_cudaGetFuncBySymbol(&function, kernel); });
    return function;
}

// host.cuh has the others, so that a file which does not need them does not compile them.
static const void* service(const char* name) {
    if (__builtin_strcmp(name, "free_if_live") != 0) return nullptr;
    return reinterpret_cast<const void*>(heap::free_if_live<>);
}

static const Unit this_unit{current_device, context_on, function_on, service};

// CUDA may not know the file's symbols yet, so the core looks them up at the first use of a device.
struct Registration {
    explicit Registration(const Unit& of) : unit(of) { add(unit); }
    Registration(const Registration&) = delete;
    ~Registration() { remove(unit); }

    const Unit& unit;
};
static const Registration registration(this_unit);

}  // namespace cunest::program
