// Finds out, before packing, which objects are held by value and where.
//
// A pointer to such an object must point at that storage, and may be met before its holder. Only
// plans with a struct that is both pointed to and held by value need this pass. It skips whatever
// does not fit, which the packing then reports.
#pragma once

#include <deque>

#include "core/copy/spans.hpp"
#include "object_table.hpp"
#include "records.hpp"

namespace cunest::bindings {

// The conversions of transfer/upload.py, which says what each does.
struct Fitter {
    nb::object fit, choose, adapted, items_of, send_array, copy_later, refuse_cycles;
};

// The member of a union that `value` is. It may instead set `foreign` to the whole union's bytes.
inline int member_for(PyObject* value, const Node& node, const Fitter& fitter,
                      nb::object& foreign) {
    if (node.attributes.size() == 1) return 0;
    PyObject* sure =
        PyDict_GetItem(node.members.ptr(), reinterpret_cast<PyObject*>(Py_TYPE(value)));
    int is_huge = 0;
    if (sure && PyLong_CheckExact(value)) PyLong_AsLongLongAndOverflow(value, &is_huge);
    const nb::object chosen =
        sure && !is_huge ? nb::borrow(sure) : call(fitter.choose, node.type, nb::handle(value));
    if (PyLong_Check(chosen.ptr())) return nb::cast<int>(chosen);
    foreign = chosen;
    return 0;
}

// A struct, a sequence or a dict.
struct Holder {
    PyObject* object;
    const Node* node;
    Holder* holder = nullptr;  // a struct's, if it is held by value
    u64 offset = 0;            // in the holder; for a sequence, from its first item
    u32 copies = 0;            // a struct's holders; the times that a sequence was packed
    bool wanted = false;       // a pointer leads into this sequence
    u64 length = 0;            // of a sequence, when it was found
    Spot items{};              // a sequence's, once it has a block
};

class Holders {
public:
    Holders(const Fitter& fitter, nb::handle foreign) : fitter_(fitter), foreign_(foreign) {}

    // `value` is to be written at `address`.
    void start_inline(PyObject* value, const Node& node, u64 address) {
        outside_.items.address = address;
        visit(value, node, &outside_, 0);
        drain();
    }

    // `value` is to get a block of its own.
    void start_target(PyObject* value, const Node& node) {
        meet(value, node);
        drain();
    }

    Holder* find(PyObject* object, const Node& node) {
        return reinterpret_cast<Holder*>(table_.find(object, &node));
    }

private:
    static bool is_record(PyObject* value, const Node& node) {
        return Py_IS_TYPE(value, node.python_class()) || PyDict_Check(value) ||
               PyTuple_Check(value);
    }

    nb::object adapted(PyObject* value, const Node& node) {
        if (is_list_or_tuple(value)) return nb::borrow(value);
        return call(fitter_.adapted, node.type, nb::handle(value));
    }

    // Null for a view that a pointer is to lead to.
    nb::object record_of(PyObject* value, const Node& place, const Node& node) {
        if (is_record(value, node)) return nb::borrow(value);
        nb::object other = adapted(value, place);
        return other.type().is(foreign_) ? nb::object() : other;
    }

    Holder& meet(PyObject* object, const Node& node) {
        u64& known = table_.entry(object, &node);
        if (!known) known = reinterpret_cast<u64>(&found_.emplace_back(Holder{object, &node}));
        return *reinterpret_cast<Holder*>(known);
    }

    void visit(PyObject* value, const Node& node, Holder* holder, u64 offset) {
        if (!node.has_holders || value == Py_None) return;
        pulse_.beat();
        if (node.form == Form::kObject) {
            const nb::object record = record_of(value, node, node);
            if (!record) return;
            Holder& held = meet(record.ptr(), node);
            held.holder = holder;
            held.offset = offset;
            ++held.copies;
        } else if (node.form == Form::kTarget) {
            if (node.item->form != Form::kObject) return;
            const nb::object record = record_of(value, node, *node.item);
            if (record) meet(record.ptr(), *node.item);
        } else if (node.form == Form::kTuple) {
            visit_items(adapted(value, node).ptr(), node, holder, offset);
        } else if (node.form == Form::kUnion) {
            visit_member(value, node, holder, offset);
        } else if (node.form == Form::kMap && node.item->length == 1) {
            return;  // a pointer leads to a copy of a key
        } else if (!is_list_or_tuple(value) || Py_SIZE(value) > 0) {
            meet(value, node);
        }
    }

    void visit_member(PyObject* value, const Node& node, Holder* holder, u64 offset) {
        nb::object foreign;
        int live;
        try {
            live = member_for(value, node, fitter_, foreign);
        } catch (nb::python_error& error) {
            if (error.matches(PyExc_Exception)) return;
            throw;
        }
        if (!foreign) visit(value, *node.attributes[live].node, holder, offset);
    }

    // Returns how many there are.
    u64 visit_items(PyObject* sequence, const Node& node, Holder* holder, u64 offset) {
        const nb::object items = is_list_or_tuple(sequence)
                                     ? nb::borrow(sequence)
                                     : call(fitter_.items_of, nb::handle(sequence));
        Py_ssize_t i = 0;
        for (; i < Py_SIZE(items.ptr()); ++i) {
            const nb::object value = nb::borrow(PySequence_Fast_GET_ITEM(items.ptr(), i));
            if (node.shape == Shape::kMap) {
                const Node& entry = *node.item;
                visit(value.ptr(), entry.item_at(1), holder, i * entry.size + entry.offset_at(1));
            } else if (node.shape != Shape::kRecord) {
                visit(value.ptr(), *node.item, holder, offset + i * node.item->size);
            } else if (u64(i) < node.length) {
                visit(value.ptr(), node.item_at(i), holder, offset + node.offset_at(i));
            }
        }
        return i;
    }

    static nb::object field_of(const Holder& holding, const Attribute& field) {
        try {
            return find_field(holding.object, *holding.node, field);
        } catch (nb::python_error& error) {
            if (error.matches(PyExc_Exception)) return {};
            throw;
        }
    }

    void drain() {
        for (size_t next = 0; next < found_.size(); ++next) {
            Holder& holding = found_[next];
            if (holding.node->form != Form::kObject) {
                const nb::object items = adapted(holding.object, *holding.node);
                holding.length = visit_items(items.ptr(), *holding.node, &holding, 0);
                continue;
            }
            for (const Attribute& field : holding.node->attributes) {
                if (!field.node->has_holders) continue;
                const nb::object value = field_of(holding, field);
                if (value) visit(value.ptr(), *field.node, &holding, field.offset);
            }
        }
    }

    const Fitter& fitter_;
    const nb::handle foreign_;
    ObjectTable table_;
    std::deque<Holder> found_;
    Holder outside_{nullptr, nullptr};
    Pulse pulse_;
};

}  // namespace cunest::bindings
