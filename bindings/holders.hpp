// Finds out, before packing, which objects are held by value and where.
//
// A pointer to such an object must point at that storage, and may be met before its holder. Only
// plans with a struct that is both pointed to and held by value need this pass. It skips whatever
// does not fit, which the packing then reports.
#pragma once

#include <deque>

#include "core/copy/spans.hpp"
#include "object_table.hpp"

namespace cunest::bindings {

// The conversions of transfer/upload.py, which says what each does.
struct Fitter {
    nb::object fit, adapted, items_of, send_array, copy_later, refuse_cycles;
};

// A struct or a sequence.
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
    explicit Holders(const Fitter& fitter) : fitter_(fitter) {}

    // `value` is to be written at `address`.
    void start_inline(PyObject* value, const Node& node, u64 address);
    // `value` is to get a block of its own.
    void start_target(PyObject* value, const Node& node);

    Holder* find(PyObject* object, const Node& node) {
        return reinterpret_cast<Holder*>(table_.find(object, &node));
    }

private:
    nb::object adapted(PyObject* value, const Node& node);
    // Null if `value` is not one, and stands for none.
    nb::object record_of(PyObject* value, const Node& place, const Node& node);
    Holder& meet(PyObject* object, const Node& node);
    void visit(PyObject* value, const Node& node, Holder* holder, u64 offset);
    // Returns how many there are.
    u64 visit_items(PyObject* sequence, const Node& item, Holder* holder, u64 offset);
    void drain();

    const Fitter& fitter_;
    ObjectTable table_;
    std::deque<Holder> found_;
    Holder outside_{nullptr, nullptr};
    Pulse pulse_;
};

}  // namespace cunest::bindings
