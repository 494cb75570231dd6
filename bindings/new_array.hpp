// New NumPy arrays, of which a download may make millions.
#pragma once

#include "python.hpp"

namespace cunest::bindings {

// What Python's own allocator serves, several times faster than the `malloc` that NumPy calls.
constexpr u64 kSmallArrayBytes = 512;

// A NumPy memory handler over Python's allocator. NumPy frees and resizes arrays with the GIL held.
inline PyObject* small_array_handler() {
    static PyDataMem_Handler handler{
        "cunest_small_arrays",
        1,
        {nullptr, [](void*, size_t bytes) { return PyMem_Malloc(bytes); },
         [](void*, size_t count, size_t size) { return PyMem_Calloc(count, size); },
         [](void*, void* data, size_t bytes) { return PyMem_Realloc(data, bytes); },
         [](void*, void* data, size_t) { PyMem_Free(data); }}};
    static PyObject* capsule = own(PyCapsule_New(&handler, "mem_handler", nullptr)).release().ptr();
    return capsule;
}

// A C-contiguous array of `bytes` in all, which owns its unwritten data.
inline nb::object new_array(PyArray_Descr* dtype, int axes, const npy_intp* shape, u64 bytes) {
    PyObject* handler = small_array_handler();
    void* data = bytes && bytes <= kSmallArrayBytes ? PyMem_Malloc(bytes) : nullptr;
    Py_INCREF(dtype);
    PyObject* array = PyArray_NewFromDescr(&PyArray_Type, dtype, axes, shape, nullptr, data,
                                           data ? NPY_ARRAY_CARRAY : 0, nullptr);
    if (!array) {
        PyMem_Free(data);
    } else if (data) {
        reinterpret_cast<PyArrayObject_fields*>(array)->mem_handler = Py_NewRef(handler);
        PyArray_ENABLEFLAGS(reinterpret_cast<PyArrayObject*>(array), NPY_ARRAY_OWNDATA);
    }
    return own(array);
}

}  // namespace cunest::bindings
