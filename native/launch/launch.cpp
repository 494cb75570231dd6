// Queues a CUDA kernel. This is native code only for speed: through the Python bindings, converting
// the arguments costs about as much as all of cunest's own checks.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>

#include <array>
#include <cstdint>

namespace nb = nanobind;

namespace {

using Dim3 = std::array<unsigned, 3>;

// The driver's functions come as addresses, so that building needs no CUDA toolkit.
struct Kernel {
    std::uintptr_t function, context;
    std::uintptr_t launch_kernel, get_context, push_context, pop_context;

    // Gives the driver's status.
    int launch(Dim3 grid, Dim3 block, unsigned shared, std::uintptr_t stream, nb::bytes params) {
        using Launch = int(std::uintptr_t, unsigned, unsigned, unsigned, unsigned, unsigned,
                           unsigned, unsigned, std::uintptr_t, void**, const void**);
        using Get = int(std::uintptr_t*);
        using Push = int(std::uintptr_t);

        // CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE and CU_LAUNCH_PARAM_END.
        const std::size_t size = params.size();
        const void* extra[] = {reinterpret_cast<void*>(1), params.c_str(),
                               reinterpret_cast<void*>(2), &size, nullptr};

        // A launch blocks while the queue is full.
        nb::gil_scoped_release unlocked;
        std::uintptr_t current = 0;
        if (int status = reinterpret_cast<Get*>(get_context)(&current)) return status;
        const bool foreign = current != context;
        if (foreign) {
            if (int status = reinterpret_cast<Push*>(push_context)(context)) return status;
        }
        const int status = reinterpret_cast<Launch*>(launch_kernel)(
            function, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared, stream,
            nullptr, size ? extra : nullptr);
        if (foreign) reinterpret_cast<Get*>(pop_context)(&current);
        return status;
    }
};

}  // namespace

NB_MODULE(_launch, m) {
    using Address = std::uintptr_t;
    nb::class_<Kernel>(m, "Kernel")
        .def(nb::init<Address, Address, Address, Address, Address, Address>())
        .def("launch", &Kernel::launch);
}
