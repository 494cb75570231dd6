// What every file here needs of CPython, NumPy and nanobind.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL cunest_numpy
#ifndef CUNEST_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <cxxabi.h>
#include <unistd.h>

#include "core/copy/layout.hpp"
#include "core/nest/nest.hpp"

namespace cunest::bindings {

namespace nb = nanobind;
using namespace core;

// Blocks nest this deep on the C stack. Deeper ones wait in a queue.
constexpr int kDeepest = 64;

// Takes over a new reference, or throws the error that a null stands for.
inline nb::object own(PyObject* object) {
    if (!object) throw nb::python_error();
    return nb::steal(object);
}

// nanobind's own constructors do not notice a failure.
inline nb::list new_list() { return nb::borrow<nb::list>(own(PyList_New(0))); }
inline nb::dict new_dict() { return nb::borrow<nb::dict>(own(PyDict_New())); }
inline nb::set new_set() { return nb::borrow<nb::set>(own(PySet_New(nullptr))); }

[[noreturn, gnu::cold, gnu::noinline]] inline void fail(Error::Kind kind, const std::string& text) {
    throw Error(kind, text);
}

// While one lives, its thread has let go of the GIL, and Ctrl-C breaks off its waits. Whatever may
// wait for the device or for a nest needs one.
class WithoutGil {
public:
    WithoutGil();
    ~WithoutGil();

private:
    const bool is_outermost_;
    const Interruptible interruptible_;
};

constexpr nb::call_guard<WithoutGil> kWaits;

template <class Work>
auto without_gil(const Work& work) {
    const WithoutGil released;
    return work();
}

// Holds a Python object for the core, which may drop it on any thread and under any lock. The
// reference is released later, by `release_dropped` or by the main thread.
Keep keep(nb::object object);
void release_dropped();
// For Python's exit: objects that are dropped from now on are left alone.
void stop_releasing();

// An exiting Python ends a daemon thread where it next takes the GIL, by unwinding its stack. Our
// destructors must not run without the GIL, so such a thread sleeps here for good instead.
// That exception has no object, which UBSan takes for a fault.
template <class Call>
__attribute__((no_sanitize("undefined"))) auto into_python(Call call) {
    try {
        return call();
    } catch (abi::__forced_unwind&) {
        for (;;) pause();
    }
}

template <class... Args>
nb::object call(nb::handle function, const Args&... args) {
    const nb::object held[] = {nb::cast(args)..., {}};
    static_assert(sizeof(nb::object) == sizeof(PyObject*));
    const auto* pointers = reinterpret_cast<PyObject* const*>(held);
    return own(into_python(
        [&] { return PyObject_Vectorcall(function.ptr(), pointers, sizeof...(args), nullptr); }));
}

// Checks for Ctrl-C now and then, in a loop that may not call Python for a long time.
class Pulse {
public:
    void beat() {
        if (++beats_ % 65536 == 0 && PyErr_CheckSignals() < 0) throw nb::python_error();
    }

private:
    u32 beats_ = 0;
};

inline bool is_list_or_tuple(PyObject* value) {
    return PyList_Check(value) || PyTuple_Check(value);
}

// A C-contiguous buffer, held for as long as this lives.
class Bytes {
public:
    explicit Bytes(nb::handle object, int flags = PyBUF_SIMPLE) {
        if (PyObject_GetBuffer(object.ptr(), &view_, flags) < 0) throw nb::python_error();
    }
    Bytes(const Bytes&) = delete;
    ~Bytes() { PyBuffer_Release(&view_); }

    char* data() const { return static_cast<char*>(view_.buf); }
    u64 size() const { return u64(view_.len); }

private:
    Py_buffer view_;
};

template <class T>
nb::bytes as_bytes(const std::vector<T>& records) {
    return nb::bytes(records.data(), records.size() * sizeof(T));
}

// Each adds its part of src/cunest/_native.pyi.
void bind_errors(nb::module_& m);
void bind_devices(nb::module_& m);
void bind_nests(nb::module_& m);
void bind_copies(nb::module_& m);
void bind_modules(nb::module_& m);
void bind_launches(nb::module_& m);
void bind_dlpack(nb::module_& m);

}  // namespace cunest::bindings
