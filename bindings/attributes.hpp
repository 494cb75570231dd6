// Where instances keep their attributes, so that an upload reads them with no look-up by name.
//
// This rests on layouts that CPython does not publish. Each answer may be "unknown", as it always
// is on a version that is not listed here, and the attribute is then read in the ordinary way.
#pragma once

#include "python.hpp"

namespace cunest::bindings {

// The offset of the slot that `descriptor` stands for, or 0.
inline Py_ssize_t slot_offset(nb::handle descriptor) {
    // Python 3.11 declares `PyMemberDef` only in structmember.h.
    struct Member {
        const char* name;
        int type;
        Py_ssize_t offset;
    };
    constexpr int kObjectSlot = 16;
    if (!Py_IS_TYPE(descriptor.ptr(), &PyMemberDescr_Type)) return 0;
    const auto* definition = reinterpret_cast<PyMemberDescrObject*>(descriptor.ptr())->d_member;
    const auto member = load<Member>(reinterpret_cast<const char*>(definition));
    return member.type == kObjectSlot ? member.offset : 0;
}

// Until something asks for its `__dict__`, an instance keeps its attributes in an array, and a name
// has the same index in every instance of the class. Null if `object` has no such array.
inline PyObject* const* shared_values([[maybe_unused]] PyObject* object) {
#if PY_VERSION_HEX < 0x030C0000
    if (!PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT)) return nullptr;
    return load<PyObject**>(reinterpret_cast<char*>(object) - 4 * sizeof(void*));
#elif PY_VERSION_HEX < 0x030D0000
    if (!PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT)) return nullptr;
    const u64 tagged = load<u64>(reinterpret_cast<char*>(object) - 3 * sizeof(void*));
    return tagged & 1 ? reinterpret_cast<PyObject**>(tagged + 1) : nullptr;
#elif PY_VERSION_HEX < 0x030F0000 && !defined(Py_GIL_DISABLED)
    if (!PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_INLINE_VALUES)) return nullptr;
    const char* header = reinterpret_cast<char*>(object) + Py_TYPE(object)->tp_basicsize;
    const bool valid = header[3];
    return valid ? reinterpret_cast<PyObject* const*>(header + sizeof(void*)) : nullptr;
#else
    return nullptr;
#endif
}

// The index of `name` in that array, or -1. It is found by setting the attribute on a new instance.
inline int shared_index(PyTypeObject* cls, nb::handle name) {
    constexpr int kMostSharedKeys = 30;
    if (cls->tp_finalize || PyType_HasFeature(cls, Py_TPFLAGS_IS_ABSTRACT)) return -1;
    const nb::object probe = own(PyBaseObject_Type.tp_new(cls, nb::make_tuple().ptr(), nullptr));
    if (!shared_values(probe.ptr())) return -1;
    const nb::list marker = new_list();
    if (PyObject_GenericSetAttr(probe.ptr(), name.ptr(), marker.ptr()) < 0)
        throw nb::python_error();
    PyObject* const* values = shared_values(probe.ptr());
    for (int i = 0; values && i < kMostSharedKeys; ++i) {
        if (values[i]) return values[i] == marker.ptr() ? i : -1;
    }
    return -1;
}

}  // namespace cunest::bindings
