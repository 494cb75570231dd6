// The driver, the devices, and the calls that concern every nest of the process.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "nests.hpp"
#include "new_array.hpp"

namespace cunest::bindings {
namespace {

void for_each_context(void (Context::*work)()) {
    without_gil([&] { Process::get().for_each_context([&](Context& each) { (each.*work)(); }); });
    release_dropped();
}

template <class Result, class... Args>
auto of_device(Result (Device::*method)(Args...)) {
    return [=](Context& self, Args... args) { return (self.device.*method)(args...); };
}

}  // namespace

Context& context_of(bool on_gpu, std::optional<int> index) {
    const WithoutGil released;
    const Driver* driver = on_gpu && !index ? Process::get().driver() : nullptr;
    return Process::get().context(on_gpu, driver ? driver->current_gpu() : index.value_or(0));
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
        nb::list found = new_list();
        const Driver* driver = Process::get().driver();
        for (const Properties& gpu : driver ? driver->gpus() : std::vector<Properties>()) {
            found.append(nb::make_tuple(gpu.name, gpu.total_memory, gpu.capability));
        }
        return found;
    });
    m.def("device", &context_of, nb::arg(), nb::arg().none(), nb::rv_policy::reference);
    m.def(
        "synchronize", [] { for_each_context(&Context::synchronize); },
        "Wait for the work of every nest, and raise the first pending error.");
    m.def(
        "trim", [] { LargeBlocks::get().trim(), for_each_context(&Context::trim); },
        "Give pooled memory back to the driver, with what idle nests hold beyond their `reserve`.");
    m.def(
        "memory_in_use",
        [] {
            u64 bytes = 0;
            Process::get().for_each_context([&](Context& each) { bytes += each.memory_in_use(); });
            return bytes;
        },
        "The bytes reserved by open nests, and by closed ones that an export still holds.");

    nb::class_<Context> device(m, "Device");
    device.def_prop_ro("is_gpu", [](Context& self) { return self.device.is_gpu; })
        .def_prop_ro("index", [](Context& self) { return self.device.index; })
        .def_prop_ro("name", [](Context& self) { return self.device.name; })
        .def_prop_ro("total_memory", [](Context& self) { return self.device.total_memory; })
        .def_prop_ro("capability", [](Context& self) { return self.device.capability; })
        .def_prop_ro("own_stream", [](Context& self) { return self.device.own_stream; })
        .def_prop_ro("base", [](Context& self) { return self.arena.base; })
        .def("holder", [](Context& self, u64 address) { return self.arena.holder(address); })
        .def("device_of", of_device(&Device::device_of))
        .def("is_capturing", of_device(&Device::is_capturing), kWaits)
        .def("enlarge_stacks", of_device(&Device::enlarge_stacks), kWaits)
        .def("check_stream", of_device(&Device::check_stream), kWaits)
        .def("synchronize", of_device(&Device::synchronize), kWaits)
        .def("zero", of_device(&Device::zero), kWaits);
    device.def("set_service_image", [](Context& self, nb::bytes image) {
        self.arena.set_service_image({image.c_str(), image.size()});
    });
    device.def("order", [](Context& self, Stream stream, Stream behind) {
        without_gil([&] { self.device.order(stream, self.device.record(behind)); });
    });
    device.def("copy", [](Context& self, u64 target, u64 source, u64 bytes, Stream stream) {
        without_gil([&] { self.device.copy(Copy::kOnDevice, target, source, bytes, stream); });
    });
    device.def("send", [](Context& self, u64 target, nb::handle source, Stream stream) {
        const Bytes from(source);
        without_gil([&] { self.staging.send(target, from.data(), from.size(), stream); });
    });
    device.def("receive", [](Context& self, nb::handle target, u64 source, Stream stream) {
        const Bytes to(target, PyBUF_WRITABLE);
        without_gil([&] { self.staging.receive(to.data(), source, to.size(), stream); });
    });
}

}  // namespace cunest::bindings
