// The driver, the devices, and the calls that concern every nest of the process.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "nests.hpp"

namespace cunest::bindings {
namespace {

void for_each_context(void (Context::*work)()) {
    without_gil([&] { Process::get().for_each_context([&](Context& each) { (each.*work)(); }); });
    release_dropped();
}

// A method that queues or waits, and so lets go of the GIL.
template <class... Args>
auto waiting(void (Device::*method)(Args...)) {
    return
        [=](Context& self, Args... args) { without_gil([&] { (self.device.*method)(args...); }); };
}

}  // namespace

Context& context_of(bool on_gpu, std::optional<int> index) {
    Context* context;
    without_gil([&] {
        const Driver* driver = on_gpu && !index ? Process::get().driver() : nullptr;
        context =
            &Process::get().context(on_gpu, driver ? driver->current_gpu() : index.value_or(0));
    });
    return *context;
}

void bind_devices(nb::module_& m) {
    m.attr("GRANULE") = heap::kGranule;
    m.attr("SLAB_BYTES") = heap::kSlabBytes;
    m.attr("ARENA_BYTES") = heap::kArenaBytes;
    m.attr("MAX_PACKED_SLABS") = heap::kMaxPackedSlabs;
    m.attr("LARGEST_PACKED") = heap::kLargestPacked;
    m.attr("BAG_HEADER") = sizeof(detail::BagSegment);

    m.def("driver_version", [] {
        const Driver* driver = Process::get().driver();
        return driver ? std::optional(driver->version()) : std::nullopt;
    });
    m.def("gpus", [] {
        nb::list found;
        const Driver* driver = Process::get().driver();
        for (const Properties& gpu : driver ? driver->gpus() : std::vector<Properties>()) {
            found.append(nb::make_tuple(gpu.name, gpu.total_memory, gpu.capability));
        }
        return found;
    });
    m.def("device", &context_of, nb::arg(), nb::arg().none(), nb::rv_policy::reference);
    m.def("synchronize", [] { for_each_context(&Context::synchronize); });
    m.def("trim", [] { for_each_context(&Context::trim); });
    m.def("memory_in_use", [] {
        u64 bytes = 0;
        Process::get().for_each_context([&](Context& each) { bytes += each.memory_in_use(); });
        return bytes;
    });

    nb::class_<Context>(m, "Device")
        .def_prop_ro("is_gpu", [](Context& self) { return self.device.is_gpu; })
        .def_prop_ro("index", [](Context& self) { return self.device.index; })
        .def_prop_ro("name", [](Context& self) { return self.device.name; })
        .def_prop_ro("total_memory", [](Context& self) { return self.device.total_memory; })
        .def_prop_ro("capability", [](Context& self) { return self.device.capability; })
        .def_prop_ro("own_stream", [](Context& self) { return self.device.own_stream; })
        .def_prop_ro("base", [](Context& self) { return self.arena.base; })
        .def("holder", [](Context& self, u64 address) { return self.arena.holder(address); })
        .def("device_of", [](Context& self, u64 address) { return self.device.device_of(address); })
        .def("set_service_image",
             [](Context& self, nb::bytes image) {
                 self.arena.set_service_image({image.c_str(), image.size()});
             })
        .def("check_stream", waiting(&Device::check_stream))
        .def("synchronize", waiting(&Device::synchronize))
        .def("zero", waiting(&Device::zero))
        .def("order",
             [](Context& self, Stream stream, Stream behind) {
                 without_gil([&] { self.device.order(stream, self.device.record(behind)); });
             })
        .def("copy",
             [](Context& self, u64 target, u64 source, u64 bytes, Stream stream) {
                 without_gil(
                     [&] { self.device.copy(Copy::kOnDevice, target, source, bytes, stream); });
             })
        .def("send",
             [](Context& self, u64 target, nb::handle source, Stream stream) {
                 const Bytes from(source);
                 without_gil([&] { self.staging.send(target, from.data(), from.size(), stream); });
             })
        .def("receive", [](Context& self, nb::handle target, u64 source, Stream stream) {
            const Bytes to(target, PyBUF_WRITABLE);
            without_gil([&] { self.staging.receive(to.data(), source, to.size(), stream); });
        });
}

}  // namespace cunest::bindings
