// The fields of Python's records: objects, named tuples and dicts. No constructor is run.
#pragma once

#include "plan.hpp"

namespace cunest::bindings {

// Whether `value` is a plain dict or tuple that has the struct's fields and nothing else.
inline bool is_bare_row(PyObject* value, const Node& node) {
    if (PyTuple_CheckExact(value)) return u64(Py_SIZE(value)) == node.length;
    if (!PyDict_CheckExact(value) || u64(PyDict_GET_SIZE(value)) != node.attributes.size())
        return false;
    for (const Attribute& field : node.attributes) {
        if (!PyDict_GetItem(value, field.key.ptr())) return false;
    }
    return true;
}

// Null if `value` lacks the field.
inline nb::object find_field(PyObject* value, const Node& node, const Attribute& field) {
    if (PyDict_Check(value)) return nb::borrow(PyDict_GetItem(value, field.key.ptr()));
    if (PyTuple_CheckExact(value) ||
        (node.storage == Storage::kItems && Py_IS_TYPE(value, node.python_class()))) {
        return nb::borrow(field.position < Py_SIZE(value) ? PyTuple_GET_ITEM(value, field.position)
                                                          : nullptr);
    }
    PyObject* held = into_python([&] { return PyObject_GetAttr(value, field.name.ptr()); });
    if (held || !PyErr_ExceptionMatches(PyExc_AttributeError)) return own(held);
    PyErr_Clear();
    return {};
}

inline nb::object read_field(PyObject* value, const Node& node, const Attribute& field) {
    if (nb::object held = find_field(value, node, field)) return held;
    if (!PyDict_Check(value) && !PyTuple_CheckExact(value))
        fail(Error::kData, "the field has no value");
    if (field.omitted) return nb::none();
    if (field.fallback.is_none())
        fail(Error::kData, "the row has no such key, and the field no default");
    return call(field.fallback);
}

// It exists before its fields do, so that they can lead back to it.
inline nb::object new_record(const Node& node, nb::handle no_arguments) {
    if (node.storage == Storage::kAttributes) {
        return own(PyBaseObject_Type.tp_new(node.python_class(), no_arguments.ptr(), nullptr));
    }
    if (node.storage == Storage::kKeys) return new_dict();
    const nb::object nones = own(PyTuple_New(node.length));
    for (u64 i = 0; i < node.length; ++i) PyTuple_SET_ITEM(nones.ptr(), i, Py_NewRef(Py_None));
    return own(PyTuple_Type.tp_new(node.python_class(), nb::make_tuple(nones).ptr(), nullptr));
}

inline void replace_item(PyObject* tuple, Py_ssize_t position, nb::object item) {
    const nb::object old = nb::steal(PyTuple_GET_ITEM(tuple, position));
    PyTuple_SET_ITEM(tuple, position, item.release().ptr());
}

inline void set_field(PyObject* record, const Node& node, const Attribute& field, nb::object held) {
    int failed = 0;
    if (field.slot) {
        store(reinterpret_cast<char*>(record) + field.slot, held.release().ptr());
    } else if (node.storage == Storage::kAttributes) {
        failed = PyObject_GenericSetAttr(record, field.name.ptr(), held.ptr());
    } else if (node.storage == Storage::kItems) {
        replace_item(record, field.position, std::move(held));
    } else if (!field.omitted || !held.is_none()) {
        failed = PyDict_SetItem(record, field.key.ptr(), held.ptr());
    }
    if (failed) throw nb::python_error();
}

inline void set_absent(PyObject* record, const Node& node) {
    for (const auto& [where, make] : node.absent) {
        nb::object value = call(make);
        if (node.storage == Storage::kItems) {
            replace_item(record, nb::cast<Py_ssize_t>(where), std::move(value));
        } else if (PyObject_GenericSetAttr(record, where.ptr(), value.ptr())) {
            throw nb::python_error();
        }
    }
}

}  // namespace cunest::bindings
