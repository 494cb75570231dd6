// A type's layout, with how its values look in Python. transfer/plan.py works out every fact here.
#pragma once

#include "core/copy/reader.hpp"
#include "python.hpp"

namespace cunest::bindings {

// What a value is on the way back. kTarget is whatever a pointer to one object leads to.
enum class Form { kNumber, kEnum, kObject, kTuple, kList, kArray, kStr, kBytes, kTarget, kNone };

enum class Code { kBool, kI8, kI16, kI32, kI64, kU8, kU16, kU32, kU64, kF16, kF32, kF64 };

constexpr bool is_integer(Code c) { return c != Code::kF16 && c != Code::kF32 && c != Code::kF64; }

Code code_of(nb::handle dtype);

struct Node;

struct Attribute {
    nb::object name;
    const Node* node;
    u64 offset;
    // Where an instance of exactly the struct's class keeps it, if known: see attributes.hpp.
    Py_ssize_t slot = 0;
    int index = -1;
};

struct Node : Layout {
    const Node* item;  // the layout's own, as a `Node`
    Form form;
    Code code;           // of a number or an enum
    bool nullable;       // None stands for zero bytes
    bool has_holders;    // it can lead to a struct that is both pointed to and held by value
    nb::object type;     // the model's
    nb::object cls;      // a struct's or enum's class; a number's dtype
    nb::object members;  // an enum's, by value
    std::vector<Attribute> attributes;
    std::vector<const Attribute*> flat_first;  // so that counts are written before they are checked

    PyTypeObject* python_class() const { return reinterpret_cast<PyTypeObject*>(cls.ptr()); }
    PyArray_Descr* dtype() const { return reinterpret_cast<PyArray_Descr*>(cls.ptr()); }
    u64 axes() const { return shape == Shape::kSequence ? length : 1; }
    bool is_inline() const {
        return shape == Shape::kBytes || shape == Shape::kRecord || shape == Shape::kArray;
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

// The value of the plan's type at `address`. `owner` is the struct around it.
//
// When an error passes, `trail` gets the way back from the bad value: names and indices, then
// `(object, root)` if the way ends at a queued object, which the unfinished `root` leads to.
nb::object unpack(const Plan& plan, Reader& reader, u64 address, nb::bytes owner, nb::list trail);

}  // namespace cunest::bindings
