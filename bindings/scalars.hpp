// Numbers between Python objects and bytes.
#pragma once

#include <array>
#include <cmath>
#include <limits>

#include "plan.hpp"

namespace cunest::bindings {

// Calls `visit` with a zero of the integer type that `code` stands for.
template <class Visit>
[[gnu::always_inline]] inline auto as_integer(Code code, Visit visit) {
    switch (code) {
        case Code::kBool:
            return visit(bool());
        case Code::kI8:
            return visit(std::int8_t());
        case Code::kI16:
            return visit(short());
        case Code::kI32:
            return visit(int());
        case Code::kU8:
            return visit(u8());
        case Code::kU16:
            return visit(u16());
        case Code::kU32:
            return visit(u32());
        default:
            return visit(i64());
    }
}

inline nb::object load_scalar(const Node& node, const char* at) {
    const Code code = node.code;
    switch (code) {
        case Code::kTime: {
            i64 count = load<i64>(at);
            return own(PyArray_Scalar(&count, node.dtype(), nullptr));
        }
        case Code::kC64:
            return own(PyComplex_FromDoubles(load<float>(at), load<float>(at + 4)));
        case Code::kC128:
            return own(PyComplex_FromDoubles(load<double>(at), load<double>(at + 8)));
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
            return as_integer(code, [&](auto zero) {
                return own(PyLong_FromLongLong(load<decltype(zero)>(at)));
            });
    }
}

inline bool store_in_range(Code code, char* at, i64 number) {
    return as_integer(code, [&](auto narrow) {
        store(at, narrow = number);
        return narrow == number && (code != Code::kU64 || number >= 0);
    });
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

inline void store_complex(Code code, char* at, double real, double imag) {
    if (code == Code::kC64) return store(at, std::array{float(real), float(imag)});
    store(at, std::array{real, imag});
}

inline void store_real(Code code, char* at, double value) {
    if (code == Code::kF64) return store(at, value);
    if (code == Code::kF32) return store(at, float(value));
    if (code != Code::kF16) return store_complex(code, at, value, 0);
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
    if (code >= Code::kC64 && PyComplex_Check(value)) {
        store_complex(code, at, PyComplex_RealAsDouble(value), PyComplex_ImagAsDouble(value));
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
