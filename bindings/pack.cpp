// How each kind of value is written. pack_blocks.cpp decides where and when.
#include "pack.hpp"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>

#include "attributes.hpp"
#include "scalars.hpp"

namespace cunest::bindings {
namespace {

// The loops hold one reference to each value that they work on, and its parent another.
bool has_other_references(PyObject* value) { return Py_REFCNT(value) > 2; }

// Objects of one kind are mostly met in about the order in which they were allocated, but too
// irregularly for the processor to notice. Waiting for them is most of an upload's time.
void prefetch_successors(const void* object) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<u64>(object) + 1024));
}

bool is_ready(PyObject* value, const Node& node) {
    if (!PyArray_CheckExact(value) || node.item->form == Form::kEnum || node.item->descr.is_none())
        return false;
    auto* array = reinterpret_cast<PyArrayObject*>(value);
    PyArray_Descr* dtype = PyArray_DESCR(array);
    return u64(PyArray_NDIM(array)) == node.axes() && PyArray_IS_C_CONTIGUOUS(array) &&
           (dtype == node.item->dtype() || PyArray_EquivTypes(dtype, node.item->dtype()));
}

void check_count(const Node& node, const char* owner, u64 length) {
    if (!node.is_pointer(Count::kTerms)) return;
    const i64 count = node.count_in(owner);
    if (count == i64(length)) return;
    fail(Error::kData, "has " + std::to_string(length) + " elements, but its count '" + node.text +
                           "' is " + std::to_string(count));
}

// A raw pointer to no items is a block of no bytes, so that it does not come back as None.
bool needs_block(const Node& node, u64 count) { return count > 0 || node.shape == Shape::kPointer; }

void write_header(const Node& node, char* at, u64 items, u64 count, const npy_intp* shape) {
    if (node.shape != Shape::kSequence) return store(at, items ? items - node.prefix() : 0);
    Header::write(at, items, node.length > 1 ? shape : (const npy_intp*)&count, node.length, count);
}

// A borrowed reference, or null if the field must be read by name.
PyObject* peek_field(PyObject* value, const Attribute& field) {
    if (field.slot) return load<PyObject*>(reinterpret_cast<char*>(value) + field.slot);
    PyObject* const* values = field.index < 0 ? nullptr : shared_values(value);
    return values ? values[field.index] : nullptr;
}

// The commonest cases. They run no Python code, so they need no reference to `value`.
inline bool fill_quickly(PyObject* value, const Node& node, char* at) {
    if (node.form != Form::kNumber) return value == Py_None && node.nullable;
    if (is_integer(node.code)) return PyLong_Check(value) && store_integer(node.code, at, value);
    if (!PyFloat_CheckExact(value)) return false;
    store_real(node.code, at, PyFloat_AS_DOUBLE(value));
    return true;
}

}  // namespace

inline void Packer::fill(PyObject* value, const Node& node, char* at, Around around) {
    if (value == Py_None && node.nullable) return;
    around.shared |= has_other_references(value);
    if (node.form == Form::kTarget && node.item->form == Form::kObject && writer_ &&
        Py_IS_TYPE(value, node.item->python_class())) {
        const Node& target = *node.item;
        const bool alone = !around.shared && !target.has_holders && plan_.plain_attributes;
        return store(at,
                     alone ? new_target(value, target, nullptr) : target_address(value, target));
    }
    fill_other(value, node, at, around);
}

void Packer::fill_other(PyObject* value, const Node& node, char* at, Around around) {
    if (!writer_ && !node.is_inline()) {
        return fill_foreign(fit(value, node), node, at, around.owner);
    }
    switch (node.form) {
        case Form::kEnum:
            if (!node.numbers.is_none()) {
                const bool is_label =
                    PyUnicode_CheckExact(value) || Py_IS_TYPE(value, node.python_class());
                PyObject* number = is_label ? PyDict_GetItem(node.numbers.ptr(), value) : nullptr;
                if (number && store_integer(node.code, at, number)) return;
            } else if (Py_IS_TYPE(value, node.python_class()) &&
                       store_scalar(node.code, at, nb::getattr(value, "_value_").ptr())) {
                return;
            }
            return fill_fitted_number(value, node, at);
        case Form::kNumber:
            if (store_scalar(node.code, at, value)) return;
            return fill_fitted_number(value, node, at);
        case Form::kObject:
            if (Py_IS_TYPE(value, node.python_class()) || is_bare_row(value, node)) {
                return fill_struct(value, node, at, around.shared);
            }
            return fill_struct(fit(value, node).ptr(), node, at, true);
        case Form::kTuple:
            return fill_fixed(value, node, at, around);
        case Form::kUnion:
            return fill_union(value, node, at, around);
        case Form::kMap:
            return fill_map(value, node, at);
        case Form::kTarget:
            return fill_pointer(value, node, at, around);
        case Form::kStr:
        case Form::kBytes:
            return fill_text(value, node, at);
        case Form::kNone:
            fail(Error::kSchema, node.text);
        case Form::kList:
        case Form::kArray:
            break;
    }
    if (is_ready(value, node)) {
        return fill_array(reinterpret_cast<PyArrayObject*>(value), node, at, around.owner);
    }
    if (is_list_or_tuple(value) && node.axes() == 1) {
        return fill_sequence(value, value, node, at, around);
    }
    const nb::object fitted = fit(value, node);
    if (is_foreign(fitted)) return fill_foreign(fitted, node, at, around.owner);
    if (PyArray_Check(fitted.ptr())) {
        return fill_array(reinterpret_cast<PyArrayObject*>(fitted.ptr()), node, at, around.owner);
    }
    fill_sequence(value, fitted.ptr(), node, at, {around.owner, true});
}

void Packer::fill_part(PyObject* value, const Node& node, char* at) {
    if (!fill_quickly(value, node, at)) fill(value, node, at, {nullptr, true});
}

void Packer::fill_fitted_number(PyObject* value, const Node& node, char* at) {
    if (!store_scalar(node.code, at, fit(value, node).ptr())) fail(Error::kData, "it does not fit");
}

void Packer::fill_struct(PyObject* value, const Node& node, char* at, bool shared) {
    const bool exact = Py_IS_TYPE(value, node.python_class());
    if (exact) prefetch_successors(shared_values(value));
    for (const Attribute* field : node.flat_first) {
        const Node& type = *field->node;
        char* to = at + field->offset;
        PyObject* held = exact ? peek_field(value, *field) : nullptr;
        prefetch_successors(held);
        if (held && fill_quickly(held, type, to)) continue;
        try {
            const nb::object part = held ? nb::borrow(held) : read_field(value, node, *field);
            fill(part.ptr(), type, to, {at, shared});
        } catch (const std::exception&) {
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
            fail(Error::kData, "the list changed during the upload");
        PyObject** values = PySequence_Fast_ITEMS(sequence);
        if (i + kAhead < total) __builtin_prefetch(values[i + kAhead]);
        prefetch_successors(values[i]);
        if (fill_quickly(values[i], item, at)) continue;
        try {
            fill(nb::borrow(values[i]).ptr(), item, at, around);
        } catch (const std::exception&) {
            trail_.append(i);
            throw;
        }
    }
}

void Packer::fill_fixed(PyObject* value, const Node& node, char* at, Around around) {
    const bool ready = is_list_or_tuple(value) && u64(Py_SIZE(value)) == node.length;
    const nb::object items = ready ? nb::borrow(value) : fit(value, node);
    around.shared |= !ready;
    if (node.shape == Shape::kArray) {
        return fill_items(items.ptr(), *node.item, at, 0, node.length, node.length, around);
    }
    for (u64 i = 0; i < node.length; ++i) {
        fill_items(items.ptr(), node.item_at(i), at + node.offset_at(i), i, 1, node.length, around);
    }
}

void Packer::fill_union(PyObject* value, const Node& node, char* at, Around around) {
    nb::object foreign;
    const int live = member_for(value, node, fitter_, foreign);
    if (foreign) return fill_foreign(foreign, node, at, nullptr);
    store(at + node.length, u8(live + node.has_none));
    const Node& member = *node.attributes[live].node;
    if (!fill_quickly(value, member, at)) fill(value, member, at, {nullptr, around.shared});
}

void Packer::fill_pointer(PyObject* value, const Node& node, char* at, Around around) {
    const Node& target = *node.item;
    const nb::object fitted = fit(value, node);
    if (is_foreign(fitted)) return fill_foreign(fitted, node, at, around.owner);
    if (target.form == Form::kObject) return store(at, target_address(fitted.ptr(), target));
    const Spot spot = writer_->take(target.size, target.align);
    store(at, spot.address);
    start({fitted, &target, spot, kSingle, true}, around.owner);
}

nb::object Packer::encoded(PyObject* value, const Node& node) {
    if (node.form == Form::kStr && PyUnicode_Check(value)) {
        if (PyUnicode_IS_COMPACT_ASCII(value)) return nb::borrow(value);
        PyObject* bytes = PyUnicode_AsEncodedString(value, "utf-8", "surrogateescape");
        if (bytes) return nb::steal(bytes);
        PyErr_Clear();
    }
    return node.form == Form::kBytes && PyBytes_Check(value) ? nb::borrow(value) : fit(value, node);
}

void Packer::fill_text(PyObject* value, const Node& node, char* at) {
    const nb::object held = encoded(value, node);
    if (is_foreign(held)) return fill_foreign(held, node, at, nullptr);
    const auto [text, length] = text_in(held.ptr());
    if (node.shape == Shape::kSequence && length == 0) return;
    if (node.shape == Shape::kPointer && std::memchr(text, 0, length)) {
        fail(Error::kData, "a C string cannot hold a NUL character");
    }
    // Both str and bytes keep a NUL after their last character.
    const Spot spot = writer_->take(length + 1, 1);
    writer_->write(spot, text, length + 1);
    writer_->finish(spot);
    write_header(node, at, spot.address, length, nullptr);
}

void Packer::fill_sequence(PyObject* value, PyObject* items, const Node& node, char* at,
                           Around around) {
    const u64 count = Py_SIZE(items);
    check_count(node, around.owner, count);
    if (!needs_block(node, count)) return;
    const Spot spot = block_for(value, node, count);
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
    writer_->finish(spot);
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
        const Bytes header(value.attr("header"));
        std::memcpy(at, header.data(), std::min(header.size(), node.size));
        return;
    }
    if (!needs_block(node, count)) return write_header(node, at, 0, 0, shape.data());
    const Spot spot = take_items(node, count);
    writer_->finish(spot);
    write_header(node, at, spot.address, count, shape.data());
    call(fitter_.copy_later, value, spot.address);
}

u64 Packer::new_target(PyObject* value, const Node& node, u64* known) {
    const Spot spot = writer_->take(node.size, node.align);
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
    writer_->finish(spot);
    return spot.address;
}

void Packer::run(const Job& job, const char* owner) {
    const Node& item = *job.item;
    const Around around{owner, job.shared};
    const u64 total = job.count == kSingle ? 1 : job.count;
    const auto fill_piece = [&](char* at, u64 first, u64 count) {
        if (item.form != Form::kNumber || item.nullable) std::memset(at, 0, count * item.size);
        if (job.map) {
            fill_entries(job.value.ptr(), item, at, first, count);
        } else if (job.count != kSingle) {
            fill_items(job.value.ptr(), item, at, first, count, total, around);
        } else if (item.form == Form::kObject) {
            fill_struct(job.value.ptr(), item, at, false);
        } else {
            fill(job.value.ptr(), item, at, around);
        }
    };
    if (job.spot.host) {
        fill_piece(job.spot.host, 0, total);
        return writer_->finish(job.spot);
    }
    constexpr u64 kPieceBytes = 1 << 20;
    const u64 step = std::min(total, std::max<u64>(1, kPieceBytes / std::max<u64>(1, item.size)));
    const std::unique_ptr<char[]> piece(new char[step * item.size]);
    for (u64 first = 0; first < total; first += step) {
        const u64 count = std::min(step, total - first);
        fill_piece(piece.get(), first, count);
        writer_->write(job.spot.after(first * item.size), piece.get(), count * item.size);
    }
}

}  // namespace cunest::bindings
