// What every loop needs of CPython, NumPy and nanobind.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL cunest_transfer_numpy
#ifndef CUNEST_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <cstring>
#include <string>

#include "cunest/heap/lookup.hpp"

namespace cunest::transfer {

namespace nb = nanobind;
using detail::i64;
using detail::u16;
using detail::u32;
using detail::u64;
using detail::u8;

// Blocks nest this deep on the C stack. Deeper ones wait in a queue.
constexpr int kDeepest = 64;

// Takes over a new reference, or throws the error that a null stands for.
inline nb::object own(PyObject* object) {
    if (!object) throw nb::python_error();
    return nb::steal(object);
}

// Raises the class of that name from cunest.errors.
[[noreturn, gnu::cold, gnu::noinline]] inline void fail(const char* error,
                                                        const std::string& message) {
    PyErr_SetString(nb::module_::import_("cunest.errors").attr(error).ptr(), message.c_str());
    throw nb::python_error();
}

// Lets Ctrl-C into a loop that may not call Python for a long time.
class Pulse {
public:
    void beat() {
        if (++beats_ % 65536 == 0 && PyErr_CheckSignals() < 0) throw nb::python_error();
    }

private:
    u32 beats_ = 0;
};

// Fields of packed structs are not aligned.
template <class T>
T load(const char* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
}

template <class T>
void store(char* at, T value) {
    std::memcpy(at, &value, sizeof value);
}

constexpr u64 round_up(u64 value, u64 power_of_two) {
    return (value + power_of_two - 1) & ~(power_of_two - 1);
}

inline nb::object window_on(const char* data, u64 bytes, int access = PyBUF_READ) {
    return own(PyMemoryView_FromMemory(const_cast<char*>(data), Py_ssize_t(bytes), access));
}

inline bool is_list_or_tuple(PyObject* value) {
    return PyList_Check(value) || PyTuple_Check(value);
}

// A C-contiguous buffer, held for as long as this lives.
class Buffer {
public:
    explicit Buffer(nb::handle object, int flags = PyBUF_SIMPLE) {
        if (PyObject_GetBuffer(object.ptr(), &view_, flags) < 0) throw nb::python_error();
    }
    Buffer(const Buffer&) = delete;
    ~Buffer() { PyBuffer_Release(&view_); }

    char* data() const { return static_cast<char*>(view_.buf); }
    u64 size() const { return u64(view_.len); }

private:
    Py_buffer view_;
};

}  // namespace cunest::transfer
