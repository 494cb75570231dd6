// What the calls of host.cuh throw.
#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace cunest {

struct error : std::runtime_error {
    using runtime_error::runtime_error;
};

// A copy or a kernel's allocation did not fit on the device.
struct out_of_memory : error {
    using error::error;
};

// A pointer or a count cannot be followed.
struct pointer_error : error {
    using error::error;
};

// A value does not have the shape that the call needs.
struct data_error : error {
    using error::error;
};

struct argument_error : error {
    using error::error;
};

// A kernel has faulted, and CUDA refuses all further work.
struct kernel_error : error {
    using error::error;
};

// The nest was moved from, or its device was reset.
struct closed_error : error {
    using error::error;
};

}  // namespace cunest
#pragma GCC visibility pop
