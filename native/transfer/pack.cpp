// How each kind of value is written. pack_blocks.cpp decides where and when.
#include "pack.hpp"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>

#include "attributes.hpp"
#include "scalars.hpp"

namespace cunest::transfer {
namespace {

// The loops hold one reference to each value that they work on, and its parent another.
bool has_other_references(PyObject* value) { return Py_REFCNT(value) > 2; }

// Objects of one kind are mostly met in about the order in which they were allocated, but too
// irregularly for the processor to notice. Waiting for them is most of an upload's time.
void prefetch_successors(const void* object) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<u64>(object) + 1024));
}

bool is_ready(PyObject* value, const Node& node) {
    if (!PyArray_CheckExact(value) || node.item->kind != Kind::kScalar) return false;
    auto* array = reinterpret_cast<PyArrayObject*>(value);
    PyArray_Descr* dtype = PyArray_DESCR(array);
    return u64(PyArray_NDIM(array)) == (node.kind == Kind::kNdArray ? node.length : 1) &&
           PyArray_IS_C_CONTIGUOUS(array) &&
           (dtype == node.item->dtype() || PyArray_EquivTypes(dtype, node.item->dtype()));
}

void check_count(const Node& node, const char* owner, u64 length) {
    if (node.kind != Kind::kCounted) return;
    const i64 count = node.count_in(owner);
    if (count == i64(length)) return;
    fail("DataError", "has " + std::to_string(length) + " elements, but its count '" + node.text +
                          "' is " + std::to_string(count));
}

// A raw pointer to no items is a block of no bytes, so that it does not come back as None.
bool needs_block(const Node& node, u64 count) {
    return count > 0 || node.kind == Kind::kCounted || node.kind == Kind::kBlock;
}

void write_header(const Node& node, char* at, u64 items, u64 count, const npy_intp* shape) {
    store(at, items ? items - node.prefix() : 0);
    if (node.kind == Kind::kVector || node.kind == Kind::kString) {
        store(at + 8, count);
        store(at + 16, count);
    } else if (node.kind == Kind::kNdArray && shape) {
        std::memcpy(at + 8, shape, 8 * node.length);
        store(at + 8 + 8 * node.length, count);
    }
}

// A borrowed reference, or null if the field must be read by name.
PyObject* peek_field(PyObject* value, const Field& field) {
    if (field.slot) return load<PyObject*>(reinterpret_cast<char*>(value) + field.slot);
    PyObject* const* values = field.index < 0 ? nullptr : shared_values(value);
    return values ? values[field.index] : nullptr;
}

nb::object read_field(PyObject* value, const Field& field) {
    PyObject* held = PyObject_GetAttr(value, field.name.ptr());
    if (!held && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
        fail("DataError", "the field has no value");
    }
    return own(held);
}

// The commonest cases. They run no Python code, so they need no reference to `value`.
inline bool fill_quickly(PyObject* value, const Node& node, char* at) {
    if (node.kind != Kind::kScalar) return value == Py_None && node.nullable;
    if (node.code < Code::kF16) return PyLong_Check(value) && store_integer(node.code, at, value);
    if (!PyFloat_CheckExact(value)) return false;
    store_real(node.code, at, PyFloat_AS_DOUBLE(value));
    return true;
}

}  // namespace

inline void Packer::fill(PyObject* value, const Node& node, char* at, Around around) {
    if (value == Py_None && node.nullable) return;
    around.shared |= has_other_references(value);
    if (node.kind == Kind::kOne && node.item->kind == Kind::kStruct && !spans_.is_none() &&
        Py_IS_TYPE(value, node.item->python_class())) {
        const Node& target = *node.item;
        const bool alone = !around.shared && !target.surveyed && plan_.plain_attributes;
        return store(at,
                     alone ? new_target(value, target, nullptr) : target_address(value, target));
    }
    fill_other(value, node, at, around);
}

void Packer::fill_other(PyObject* value, const Node& node, char* at, Around around) {
    if (node.kind > Kind::kStruct && spans_.is_none()) {
        return fill_foreign(fit(value, node), node, at, around.owner);
    }
    switch (node.kind) {
        case Kind::kEnum:
            if (Py_IS_TYPE(value, node.python_class()) &&
                store_scalar(node.code, at, nb::getattr(value, "_value_").ptr())) {
                return;
            }
            return fill_fitted_number(value, node, at);
        case Kind::kScalar:
            if (store_scalar(node.code, at, value)) return;
            return fill_fitted_number(value, node, at);
        case Kind::kStruct:
            if (Py_IS_TYPE(value, node.python_class())) {
                return fill_struct(value, node, at, around.shared);
            }
            return fill_struct(fit(value, node).ptr(), node, at, true);
        case Kind::kFixed:
            return fill_fixed(value, node, at, around);
        case Kind::kOne:
            return fill_pointer(value, node, at, around);
        case Kind::kString:
        case Kind::kCString:
            return fill_text(value, node, at);
        case Kind::kOpaque:
            fail("SchemaError", node.text);
        default:
            break;
    }
    if (is_ready(value, node)) {
        return fill_array(reinterpret_cast<PyArrayObject*>(value), node, at, around.owner);
    }
    if (is_list_or_tuple(value) && node.kind != Kind::kNdArray) {
        return fill_sequence(value, value, node, at, around);
    }
    const nb::object fitted = fit(value, node);
    if (is_foreign(fitted)) return fill_foreign(fitted, node, at, around.owner);
    if (PyArray_Check(fitted.ptr())) {
        return fill_array(reinterpret_cast<PyArrayObject*>(fitted.ptr()), node, at, around.owner);
    }
    fill_sequence(value, fitted.ptr(), node, at, {around.owner, true});
}

void Packer::fill_fitted_number(PyObject* value, const Node& node, char* at) {
    if (!store_scalar(node.code, at, fit(value, node).ptr())) fail("DataError", "it does not fit");
}

void Packer::fill_struct(PyObject* value, const Node& node, char* at, bool shared) {
    const bool exact = Py_IS_TYPE(value, node.python_class());
    if (exact) prefetch_successors(shared_values(value));
    for (const Field* field : node.flat_first) {
        const Node& type = *field->node;
        char* to = at + field->offset;
        PyObject* held = exact ? peek_field(value, *field) : nullptr;
        prefetch_successors(held);
        if (held && fill_quickly(held, type, to)) continue;
        try {
            const nb::object part = held ? nb::borrow(held) : read_field(value, *field);
            fill(part.ptr(), type, to, {at, shared});
        } catch (const nb::python_error&) {
            trail_.append(field->name);
            throw;
        }
    }
}

void Packer::fill_items(PyObject* sequence, const Node& item, char* at, u64 first, u64 count,
                        u64 total, Around around) {
    constexpr u64 kAhead = 8;
    for (u64 i = first; i < first + count; ++i, at += item.size) {
        // Conversions and copies run Python, and so let other threads in.
        if (u64(Py_SIZE(sequence)) != total)
            fail("DataError", "the list changed during the upload");
        PyObject** values = PySequence_Fast_ITEMS(sequence);
        if (i + kAhead < total) __builtin_prefetch(values[i + kAhead]);
        prefetch_successors(values[i]);
        if (fill_quickly(values[i], item, at)) continue;
        try {
            fill(nb::borrow(values[i]).ptr(), item, at, around);
        } catch (const nb::python_error&) {
            trail_.append(i);
            throw;
        }
    }
}

void Packer::fill_fixed(PyObject* value, const Node& node, char* at, Around around) {
    const bool ready = is_list_or_tuple(value) && u64(Py_SIZE(value)) == node.length;
    const nb::object items = ready ? nb::borrow(value) : fit(value, node);
    around.shared |= !ready;
    fill_items(items.ptr(), *node.item, at, 0, node.length, node.length, around);
}

void Packer::fill_pointer(PyObject* value, const Node& node, char* at, Around around) {
    const Node& target = *node.item;
    const nb::object fitted = fit(value, node);
    if (is_foreign(fitted)) return fill_foreign(fitted, node, at, around.owner);
    if (target.kind == Kind::kStruct) return store(at, target_address(fitted.ptr(), target));
    const Spot spot = placer_.take(target.size, target.align);
    store(at, spot.address);
    start({fitted, &target, spot, kSingle, true}, around.owner);
}

void Packer::fill_text(PyObject* value, const Node& node, char* at) {
    nb::object encoded;
    const char* text;
    u64 length;
    if (!node.as_array && PyUnicode_Check(value) && PyUnicode_IS_COMPACT_ASCII(value)) {
        text = static_cast<const char*>(PyUnicode_DATA(value));
        length = PyUnicode_GET_LENGTH(value);
    } else {
        if (!node.as_array && PyUnicode_Check(value)) {
            encoded = nb::steal(PyUnicode_AsEncodedString(value, "utf-8", "surrogateescape"));
            if (!encoded) PyErr_Clear();
        } else if (node.as_array && PyBytes_Check(value)) {
            encoded = nb::borrow(value);
        }
        if (!encoded) encoded = fit(value, node);
        if (is_foreign(encoded)) return fill_foreign(encoded, node, at, nullptr);
        text = PyBytes_AS_STRING(encoded.ptr());
        length = PyBytes_GET_SIZE(encoded.ptr());
    }
    if (node.kind == Kind::kString && length == 0) return;
    if (node.kind == Kind::kCString && std::memchr(text, 0, length)) {
        fail("DataError", "a C string cannot hold a NUL character");
    }
    // Both str and bytes keep a NUL after their last character.
    const Spot spot = placer_.take(length + 1, 1);
    placer_.write(spot, text, length + 1);
    placer_.finish(spot);
    write_header(node, at, spot.address, length, nullptr);
}

void Packer::fill_sequence(PyObject* value, PyObject* items, const Node& node, char* at,
                           Around around) {
    const u64 count = Py_SIZE(items);
    check_count(node, around.owner, count);
    if (!needs_block(node, count)) return;
    Holding* holding = node.surveyed ? survey_.find(value, node) : nullptr;
    if (holding && holding->length == 0) holding = nullptr;
    const Spot spot = holding ? claim_items(*holding, count) : take_items(node, count);
    write_header(node, at, spot.address, count, nullptr);
    if (depth_ >= kDeepest && node.recursive) watch_for_cycle(value, node);
    start({nb::borrow(items), node.item, spot, i64(count), around.shared}, around.owner);
}

void Packer::fill_array(PyArrayObject* array, const Node& node, char* at, const char* owner) {
    u64 count = 1;
    for (int axis = 0; axis < PyArray_NDIM(array); ++axis) count *= PyArray_DIM(array, axis);
    check_count(node, owner, count);
    if (!needs_block(node, count)) return write_header(node, at, 0, 0, PyArray_DIMS(array));
    const Spot spot = take_items(node, count);
    write_header(node, at, spot.address, count, PyArray_DIMS(array));
    if (spot.host) {
        std::memcpy(spot.host, PyArray_DATA(array), count * node.item->size);
    } else {
        send_array(reinterpret_cast<PyObject*>(array), *node.item, spot.address);
    }
    placer_.finish(spot);
}

void Packer::fill_foreign(nb::handle value, const Node& node, char* at, const char* owner) {
    std::vector<npy_intp> shape;
    u64 count = 1;
    if (!value.attr("shape").is_none()) {
        shape = nb::cast<std::vector<npy_intp>>(value.attr("shape"));
        for (npy_intp extent : shape) count *= extent;
        check_count(node, owner, count);
    }
    if (!value.attr("header").is_none()) {
        const Buffer header(value.attr("header"));
        std::memcpy(at, header.data(), std::min(header.size(), node.size));
        return;
    }
    if (!needs_block(node, count)) return write_header(node, at, 0, 0, shape.data());
    const Spot spot = take_items(node, count);
    placer_.finish(spot);
    write_header(node, at, spot.address, count, shape.data());
    fitter_.attr("copy_later")(value, spot.address);
}

u64 Packer::new_target(PyObject* value, const Node& node, u64* known) {
    const Spot spot = placer_.take(node.size, node.align);
    if (known) *known = spot.address;
    if (!spot.host || depth_ >= kDeepest) {
        start({nb::borrow(value), &node, spot, kSingle, false}, nullptr);
        return spot.address;
    }
    // What `start` would do, without the cost of a job.
    for (u64 done = 0; done < node.size; done += heap::kGranule) {
        std::memset(spot.host + done, 0, heap::kGranule);
    }
    ++depth_;
    fill_struct(value, node, spot.host, false);
    --depth_;
    placer_.finish(spot);
    return spot.address;
}

void Packer::run(const Job& job, const char* owner) {
    const Node& item = *job.item;
    const Around around{owner, job.shared};
    const u64 total = job.count == kSingle ? 1 : job.count;
    const auto fill_part = [&](char* at, u64 first, u64 count) {
        if (item.kind != Kind::kScalar || item.nullable) std::memset(at, 0, count * item.size);
        if (job.count != kSingle) {
            fill_items(job.value.ptr(), item, at, first, count, total, around);
        } else if (item.kind == Kind::kStruct) {
            fill_struct(job.value.ptr(), item, at, false);
        } else {
            fill(job.value.ptr(), item, at, around);
        }
    };
    if (job.spot.host) {
        fill_part(job.spot.host, 0, total);
        return placer_.finish(job.spot);
    }
    constexpr u64 kPieceBytes = 1 << 20;
    const u64 step = std::min(total, std::max<u64>(1, kPieceBytes / std::max<u64>(1, item.size)));
    const std::unique_ptr<char[]> piece(new char[step * item.size]);
    for (u64 first = 0; first < total; first += step) {
        const u64 count = std::min(step, total - first);
        fill_part(piece.get(), first, count);
        placer_.write(job.spot.after(first * item.size), piece.get(), count * item.size);
    }
}

}  // namespace cunest::transfer
