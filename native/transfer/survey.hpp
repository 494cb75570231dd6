// Finds out, before packing, which objects are held by value and where.
//
// A pointer to such an object must point at that storage, and may be met before its holder. Only
// plans with a struct that is both pointed to and held by value need this pass. It skips whatever
// does not fit, which the packing then reports.
#pragma once

#include <deque>

#include "object_table.hpp"
#include "spans.hpp"

namespace cunest::transfer {

// A struct or a sequence.
struct Holding {
    PyObject* object;
    const Node* node;
    Holding* holder = nullptr;  // a struct's, if it is held by value
    u64 offset = 0;             // in the holder; for a sequence, from its first item
    u32 copies = 0;             // a struct's holders; the times that a sequence was packed
    bool wanted = false;        // a pointer leads into this sequence
    u64 length = 0;             // of a sequence, when it was surveyed
    Spot items{};               // a sequence's, once it has a block
};

class Survey {
public:
    // `fitter.adapted(type, value)` gives what stands in for a view, and `fitter.items_of(value)`
    // lists a sequence that is neither a list nor a tuple.
    explicit Survey(nb::handle fitter) : fitter_(fitter) {}

    // `value` is to be written at `address`.
    void start_inline(PyObject* value, const Node& node, u64 address);
    // `value` is to get a block of its own.
    void start_target(PyObject* value, const Node& node);

    Holding* find(PyObject* object, const Node& node) {
        return reinterpret_cast<Holding*>(table_.find(object, &node));
    }

private:
    nb::object adapted(PyObject* value, const Node& node);
    // Null if `value` is not one, and stands for none.
    nb::object record_of(PyObject* value, const Node& place, const Node& node);
    Holding& meet(PyObject* object, const Node& node);
    void visit(PyObject* value, const Node& node, Holding* holder, u64 offset);
    // Returns how many there are.
    u64 visit_items(PyObject* sequence, const Node& item, Holding* holder, u64 offset);
    void drain();

    nb::handle fitter_;
    ObjectTable table_;
    std::deque<Holding> holdings_;
    Holding outside_{nullptr, nullptr};
    Pulse pulse_;
};

}  // namespace cunest::transfer
