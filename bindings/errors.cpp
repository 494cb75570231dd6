// From the core's errors to Python's. devices/faults.py supplies the classes and the wording.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python.hpp"

namespace cunest::bindings {
namespace {

nb::handle make_error, make_kernel_error;

nb::object text_of(const std::string& bytes) {
    return own(PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "replace"));
}

void translate(const std::exception_ptr& thrown, void*) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Interrupted&) {
        // The signal's handler has set Python's error.
    } catch (const Error& error) {
        try {
            const auto* fault = dynamic_cast<const KernelError*>(&error);
            const nb::object text = text_of(error.what());
            const nb::object made =
                fault ? call(make_kernel_error, fault->fault, text, fault->kernel, fault->on_cpu)
                      : call(make_error, error.kind.data(), text);
            PyErr_SetObject(made.type().ptr(), made.ptr());
        } catch (nb::python_error& other) {
            other.restore();
        } catch (const std::exception&) {
            PyErr_NoMemory();
        }
    }
}

}  // namespace

void bind_errors(nb::module_& m) {
    using cpu::CallStack, cpu::KernelFault;
    const auto triple = [](cpu::Index i) { return nb::make_tuple(i.x, i.y, i.z); };
    nb::class_<CallStack>(m, "CallStack")
        .def_prop_ro("image",
                     [](CallStack& s) {
                         return s.image ? nb::bytes(s.image->data(), s.image->size())
                                        : nb::bytes("");
                     })
        .def_ro("offsets", &CallStack::offsets);
    nb::class_<KernelFault>(m, "CpuFault")
        .def_prop_ro("text", [](KernelFault& f) { return text_of(f.text); })
        .def_prop_ro("thread", [=](KernelFault& f) { return triple(f.thread); })
        .def_prop_ro("block", [=](KernelFault& f) { return triple(f.block); })
        .def_ro("at", &KernelFault::at)
        .def_ro("allocated", &KernelFault::allocated)
        .def_ro("freed", &KernelFault::freed);
    m.def("allocation_site", &cpu::allocation_site);
    m.def("demangle", [](const char* symbol) {
        const std::unique_ptr<char, void (*)(void*)> text(
            abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
        return std::string(text ? text.get() : symbol);
    });

    m.def("set_error_makers", [](nb::object plain, nb::object for_kernels) {
        make_error = plain.release(), make_kernel_error = for_kernels.release();
    });
    nb::register_exception_translator(translate);
}

}  // namespace cunest::bindings
