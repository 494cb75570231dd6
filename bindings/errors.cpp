// From the core's errors to Python's. devices/faults.py supplies the classes and the wording.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python.hpp"

namespace cunest::bindings {
namespace {

nb::handle make_error, make_cpu_fault;

nb::object text_of(const std::string& bytes) {
    return own(PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "replace"));
}

// A module's image, and the offsets of the calls in it.
nb::tuple tuple_of(const cpu::CallStack& stack) {
    const std::string_view image = stack.image ? *stack.image : std::string_view();
    return nb::make_tuple(nb::bytes(image.data(), image.size()),
                          nb::tuple(nb::cast(stack.offsets)));
}

nb::object exception_for(const Error& error) {
    const nb::object text = text_of(error.what());
    const auto* fault = dynamic_cast<const KernelError*>(&error);
    if (!fault) return call(make_error, error.kind.data(), text);
    if (fault->line) {
        return call(make_error, error.kind.data(), text, text_of(fault->fault),
                    text_of(fault->file), fault->line);
    }
    if (!fault->on_cpu) return call(make_error, error.kind.data(), text, fault->fault);
    const auto& [kind, cause, thread, block, at, allocated, freed, other] = *fault->on_cpu;
    const auto triple = [](cpu::Index i) { return nb::make_tuple(i.x, i.y, i.z); };
    return call(make_cpu_fault, fault->fault, text, fault->kernel, text_of(cause), triple(thread),
                triple(block), tuple_of(at), tuple_of(allocated), tuple_of(freed), tuple_of(other));
}

void translate(const std::exception_ptr& thrown, void*) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Interrupted&) {
        // The signal's handler has set Python's error.
    } catch (const Error& error) {
        try {
            const nb::object made = exception_for(error);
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
    m.def("allocation_site", [](u64 address) { return tuple_of(cpu::allocation_site(address)); });
    m.def("demangle", [](const char* symbol) { return demangled(symbol); });

    m.def("set_error_makers", [](nb::object plain, nb::object for_cpu) {
        make_error = plain.release(), make_cpu_fault = for_cpu.release();
    });
    nb::register_exception_translator(translate);
}

}  // namespace cunest::bindings
