// cunest._native, the one extension. src/cunest/_native.pyi describes it.
#define CUNEST_IMPORTS_NUMPY
#include "python.hpp"

NB_MODULE(_native, m) {
    using namespace cunest::bindings;
    if (_import_array() < 0) throw nb::python_error();
    // Plans and devices are kept until the process ends.
    nb::set_leak_warnings(false);
    nb::module_::import_("atexit").attr("register")(nb::cpp_function(stop_releasing));
    bind_errors(m);
    bind_devices(m);
    bind_nests(m);
    bind_copies(m);
    bind_modules(m);
    bind_launches(m);
    bind_dlpack(m);
}
