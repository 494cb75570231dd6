// A type's layout, with how its values look in Python. transfer/plan.py works out every fact here.
#pragma once

#include "core/copy/reader.hpp"
#include "python.hpp"

namespace cunest::bindings {

// What a value is on the way back. kTarget is whatever a pointer to one object leads to.
enum class Form {
    kNumber,
    kEnum,
    kObject,
    kTuple,
    kList,
    kArray,
    kStr,
    kBytes,
    kTarget,
    kUnion,
    kMap,
    kNone
};

// Where an instance of a struct's class keeps its fields: as an object, a tuple or a dict.
enum class Storage { kAttributes, kItems, kKeys };

// A time is stored as the count of its units.
enum class Code {
    kBool,
    kI8,
    kI16,
    kI32,
    kI64,
    kU8,
    kU16,
    kU32,
    kU64,
    kTime,
    kF16,
    kF32,
    kF64,
    kC64,
    kC128
};

constexpr bool is_integer(Code c) { return c < Code::kF16; }

Code code_of(nb::handle dtype);

struct Node;

// A struct's field, a tuple's item or a union's member.
struct Attribute {
    const Node* node;
    u64 offset;
    nb::object name;
    nb::object key;       // in a dict
    Py_ssize_t position;  // in a tuple
    nb::object fallback;  // makes the value for a dict or a tuple that lacks it, or is None
    bool omitted;         // a dict lacks it where it is None
    // Where an instance of exactly the struct's class keeps it, if known: see attributes.hpp.
    Py_ssize_t slot = 0;
    int index = -1;
};

struct Node : Layout {
    const Node* item;  // the layout's own, as a `Node`
    Form form;
    Code code;         // of a number or an enum
    bool nullable;     // None stands for zero bytes
    bool has_holders;  // it can lead to a struct that is both pointed to and held by value
    bool in_key;       // it is a map's key, or part of one
    nb::object type;   // the model's
    Storage storage;
    nb::object cls;      // a struct's or enum's
    nb::object descr;    // a number's dtype, or that which a struct was made from
    nb::object members;  // an enum's by number; a union's numbers, by the class of a value
    nb::object numbers;  // an enum's, by label, if its members are not their numbers
    nb::object wrap;     // makes a sequence, or a map's keys, what comes back; or is None
    // What the class has and the struct lacks: a name or a position, and what makes its value.
    std::vector<std::pair<nb::object, nb::object>> absent;
    std::vector<Attribute> attributes;
    std::vector<const Attribute*> flat_first;  // so that counts are written before they are checked

    PyTypeObject* python_class() const { return reinterpret_cast<PyTypeObject*>(cls.ptr()); }
    PyArray_Descr* dtype() const { return reinterpret_cast<PyArray_Descr*>(descr.ptr()); }
    u64 axes() const { return shape == Shape::kSequence ? length : 1; }
    // Of a tuple.
    const Node& item_at(u64 i) const {
        return shape == Shape::kArray ? *item : *attributes[i].node;
    }
    u64 offset_at(u64 i) const {
        return shape == Shape::kArray ? i * item->size : attributes[i].offset;
    }
    bool is_inline() const {
        return shape == Shape::kBytes || shape == Shape::kRecord || shape == Shape::kArray ||
               shape == Shape::kUnion;
    }
};

class Plan {
public:
    Plan(nb::list steps, nb::object foreign, nb::object member_of, bool plain_attributes);
    Plan(const Plan&) = delete;

    const Node& root() const { return nodes_.front(); }

    nb::object foreign;     // the class of values that are already on a device
    nb::object member_of;   // gives an enum's value for a number that is no member's
    bool plain_attributes;  // no field is computed, so reference counts tell what is shared

private:
    std::vector<Node> nodes_;
};

// The step of a trail to the value of `key`, or with `in_key` to that key itself.
inline nb::list step_to(PyObject* key, bool in_key) {
    nb::list step = new_list();
    step.append(nb::handle(key));
    step.append(in_key);
    return step;
}

// The value of the plan's type at `address`. `owner` is the struct around it.
//
// When an error passes, `trail` gets the way back from the bad value: names and indices, then
// `(object, root)` if the way ends at a queued object, which the unfinished `root` leads to.
nb::object unpack(const Plan& plan, Reader& reader, u64 address, nb::bytes owner, nb::list trail);

}  // namespace cunest::bindings
