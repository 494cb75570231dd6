// A number for each (Python object, type) that an upload has met.
#pragma once

#include <vector>

#include "plan.hpp"

namespace cunest::bindings {

// It keeps its objects alive, so that no other object can take the address of one.
class ObjectTable {
public:
    ObjectTable() = default;
    ObjectTable(const ObjectTable&) = delete;
    ~ObjectTable() {
        for (const Slot& slot : slots_) Py_XDECREF(slot.object);
    }

    // 0 if there is none.
    u64 find(PyObject* object, const Node* node) {
        return slots_.empty() ? 0 : probe(object, node).value;
    }

    // A new entry starts at 0. The reference lasts until the next call.
    u64& entry(PyObject* object, const Node* node) {
        if (used_ * 8 >= slots_.size() * 5) grow();
        Slot& slot = probe(object, node);
        if (!slot.object) {
            slot = {Py_NewRef(object), node, 0};
            ++used_;
        }
        return slot.value;
    }

private:
    struct Slot {
        PyObject* object;
        const Node* node;
        u64 value;
    };

    Slot& probe(PyObject* object, const Node* node) {
        // Objects that were made together lie together and tend to be met together, so neighbours
        // within 512 bytes get neighbouring slots.
        const u64 address = reinterpret_cast<u64>(object);
        const u64 mask = slots_.size() - 1;
        u64 at = ((address >> 9) * 0x9e3779b97f4a7c15ull >> 28) + (address >> 5 & 15);
        for (;; ++at) {
            Slot& slot = slots_[at & mask];
            if (!slot.object || (slot.object == object && slot.node == node)) return slot;
        }
    }

    void grow() {
        std::vector<Slot> old(slots_.empty() ? 16 : slots_.size() * 2);
        old.swap(slots_);
        for (const Slot& slot : old) {
            if (slot.object) probe(slot.object, slot.node) = slot;
        }
    }

    std::vector<Slot> slots_;
    u64 used_ = 0;
};

}  // namespace cunest::bindings
