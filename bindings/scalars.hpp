// Numbers between Python objects and bytes.
#pragma once

#include <cmath>
#include <limits>

#include "plan.hpp"

namespace cunest::bindings {

inline i64 load_integer(Code code, const char* at) {
    switch (code) {
        case Code::kBool:
            return *at != 0;
        case Code::kI8:
            return load<signed char>(at);
        case Code::kI16:
            return load<short>(at);
        case Code::kI32:
            return load<int>(at);
        case Code::kU8:
            return load<u8>(at);
        case Code::kU16:
            return load<u16>(at);
        case Code::kU32:
            return load<u32>(at);
        default:
            return load<i64>(at);
    }
}

inline nb::object load_scalar(Code code, const char* at) {
    switch (code) {
        case Code::kBool:
            return nb::borrow(*at ? Py_True : Py_False);
        case Code::kU64:
            return own(PyLong_FromUnsignedLongLong(load<u64>(at)));
        case Code::kF16:
            return own(PyFloat_FromDouble(PyFloat_Unpack2(at, PY_LITTLE_ENDIAN)));
        case Code::kF32:
            return own(PyFloat_FromDouble(load<float>(at)));
        case Code::kF64:
            return own(PyFloat_FromDouble(load<double>(at)));
        default:
            return own(PyLong_FromLongLong(load_integer(code, at)));
    }
}

template <class T>
bool store_if_fits(char* at, i64 value) {
    store(at, T(value));
    return i64(T(value)) == value;
}

inline bool store_in_range(Code code, char* at, i64 number) {
    switch (code) {
        case Code::kBool:
            return store_if_fits<bool>(at, number);
        case Code::kI8:
            return store_if_fits<signed char>(at, number);
        case Code::kI16:
            return store_if_fits<short>(at, number);
        case Code::kI32:
            return store_if_fits<int>(at, number);
        case Code::kI64:
            return store_if_fits<i64>(at, number);
        case Code::kU8:
            return store_if_fits<u8>(at, number);
        case Code::kU16:
            return store_if_fits<u16>(at, number);
        case Code::kU32:
            return store_if_fits<u32>(at, number);
        default:
            return number >= 0 && store_if_fits<u64>(at, number);
    }
}

inline bool store_integer(Code code, char* at, PyObject* value) {
#if PY_VERSION_HEX >= 0x030C0000
    auto* digits = reinterpret_cast<PyLongObject*>(value);
    if (PyUnstable_Long_IsCompact(digits)) {
        return store_in_range(code, at, PyUnstable_Long_CompactValue(digits));
    }
#endif
    int overflow;
    const i64 number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow) {
        if (code != Code::kU64) return false;
        store(at, PyLong_AsUnsignedLongLong(value));
        if (!PyErr_Occurred()) return true;
        PyErr_Clear();
        return false;
    }
    return store_in_range(code, at, number);
}

inline void store_real(Code code, char* at, double value) {
    if (code == Code::kF64) return store(at, value);
    if (code == Code::kF32) return store(at, float(value));
    // CPython refuses what rounds to infinity in half precision.
    if (std::fabs(value) >= 65520) value *= std::numeric_limits<double>::infinity();
    PyFloat_Pack2(value, at, PY_LITTLE_ENDIAN);
}

// Handles Python's and NumPy's own numbers. False leaves the rest, and the errors, to Python.
inline bool store_scalar(Code code, char* at, PyObject* value) {
    if (is_integer(code)) {
        if (PyLong_Check(value)) return store_integer(code, at, value);
        if (PyArray_IsScalar(value, Bool)) {
            return store_integer(code, at, PyObject_IsTrue(value) ? Py_True : Py_False);
        }
        if (!PyArray_IsScalar(value, Integer) || PyArray_IsScalar(value, Timedelta)) return false;
        return store_integer(code, at, own(PyNumber_Index(value)).ptr());
    }
    if (PyFloat_CheckExact(value)) {
        store_real(code, at, PyFloat_AS_DOUBLE(value));
        return true;
    }
    if (!PyLong_Check(value) && !PyArray_IsScalar(value, Floating)) return false;
    const double number = PyFloat_AsDouble(value);
    if (number == -1 && PyErr_Occurred()) {
        PyErr_Clear();
        return false;
    }
    store_real(code, at, number);
    return true;
}

}  // namespace cunest::bindings
