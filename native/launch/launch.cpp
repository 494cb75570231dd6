// The driver calls of every launch and every poll. They are native code only for speed: through the
// Python bindings, converting their arguments costs more than all of cunest's own checks.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <array>
#include <cstdint>
#include <cunest/heap/format.hpp>
#include <map>
#include <string>

namespace nb = nanobind;

namespace {

using Handle = std::uintptr_t;
using Dim3 = std::array<unsigned, 3>;
using DriverCalls = std::map<std::string, Handle>;

template <class... Args>
int call(Handle function, Args... args) {
    return reinterpret_cast<int (*)(Args...)>(function)(args...);
}

// The driver's functions come as addresses, so that building needs no CUDA toolkit. Launching and
// recording give the driver's status. To these symbols, stream 0 is always the legacy stream.
struct Context {
    Handle context;
    Handle get_current, push_current, pop_current, launch_kernel, record_event, exchange_mode;

    explicit Context(const DriverCalls& driver)
        : context(driver.at("context")),
          get_current(driver.at("cuCtxGetCurrent")),
          push_current(driver.at("cuCtxPushCurrent_v2")),
          pop_current(driver.at("cuCtxPopCurrent_v2")),
          launch_kernel(driver.at("cuLaunchKernel")),
          record_event(driver.at("cuEventRecord")),
          exchange_mode(driver.at("cuThreadExchangeStreamCaptureMode")) {}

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

    // Gives the mode that the thread had.
    int exchange_capture_mode(int mode) const {
        call(exchange_mode, &mode);
        return mode;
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
    m.attr("kOwnerSlots") = cunest::heap::kOwnerSlots;
    nb::class_<Context>(m, "Context")
        .def(nb::init<const DriverCalls&>())
        .def("launch", &Context::launch)
        .def("record", &Context::record)
        .def("exchange_capture_mode", &Context::exchange_capture_mode);
}
