// The two driver calls of every launch. They are native code only for speed: through the Python
// bindings, converting their arguments costs more than all of cunest's own checks.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>

#include <array>
#include <cstdint>

namespace nb = nanobind;

namespace {

using Handle = std::uintptr_t;
using Dim3 = std::array<unsigned, 3>;

template <class... Args>
int call(Handle function, Args... args) {
    return reinterpret_cast<int (*)(Args...)>(function)(args...);
}

// The driver's functions come as addresses, so that building needs no CUDA toolkit. Each method
// gives the driver's status.
struct Context {
    Handle context;
    Handle get_current, push_current, pop_current, launch_kernel, record_event;

    // Records `event` behind the kernel, unless it is 0.
    int launch(Handle function, Dim3 grid, Dim3 block, unsigned shared, Handle stream,
               nb::bytes params, Handle event) const {
        // CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE and CU_LAUNCH_PARAM_END.
        const std::size_t size = params.size();
        const void* extra[] = {reinterpret_cast<void*>(1), params.c_str(),
                               reinterpret_cast<void*>(2), &size, nullptr};
        return here([&] {
            const int status = call(launch_kernel, function, grid[0], grid[1], grid[2], block[0],
                                    block[1], block[2], shared, stream,
                                    static_cast<void**>(nullptr), size ? extra : nullptr);
            return status || !event ? status : call(record_event, event, stream);
        });
    }

    int record(Handle event, Handle stream) const {
        return here([&] { return call(record_event, event, stream); });
    }

    // With this context current, and without the GIL: the driver blocks while its queue is full.
    template <class Calls>
    int here(Calls calls) const {
        const nb::gil_scoped_release unlocked;
        Handle current = 0;
        if (const int status = call(get_current, &current)) return status;
        if (current == context) return calls();
        if (const int status = call(push_current, context)) return status;
        const int status = calls();
        call(pop_current, &current);
        return status;
    }
};

}  // namespace

NB_MODULE(_launch, m) {
    nb::class_<Context>(m, "Context")
        .def(nb::init<Handle, Handle, Handle, Handle, Handle, Handle>())
        .def("launch", &Context::launch)
        .def("record", &Context::record);
}
