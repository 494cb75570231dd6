// A type of the model in the form that the loops read. transfer/plan.py works out every fact here.
#pragma once

#include <vector>

#include "python.hpp"

namespace cunest::transfer {

// In the order of `Kind` in transfer/plan.py.
enum class Kind {
    kScalar,
    kEnum,
    kFixed,
    kStruct,
    kVector,
    kBag,
    kNdArray,
    kString,
    kOne,      // a pointer to one object
    kCounted,  // a pointer to as many items as sibling fields say
    kBlock,    // a pointer to the rest of its block
    kCString,
    kOpaque,
};

enum class Code { kBool, kI8, kI16, kI32, kI64, kU8, kU16, kU32, kU64, kF16, kF32, kF64 };

struct Node;

struct Field {
    nb::object name;
    const Node* node;
    u64 offset;
    // Where an instance of exactly the struct's class keeps it, if known: see attributes.hpp.
    Py_ssize_t slot = 0;
    int index = -1;
};

struct Term {
    i64 factor;
    std::vector<std::pair<u64, Code>> fields;  // by offset in the struct that has the pointer
};

struct Node {
    u32 number;  // in its plan
    Kind kind;
    Code code;  // of a scalar or an enum
    u64 size, align;
    u64 length;          // of a fixed array; the axes of an ndarray
    const Node* item;    // of a container or pointer
    bool flat;           // it holds no pointer
    bool as_array;       // it comes back as a NumPy array, or as bytes if it is a string
    bool nullable;       // None stands for zero bytes
    bool counts;         // it reads fields of the struct around it
    bool tracked;        // a struct that keeps its identity on the way back
    bool recursive;      // a container whose items can lead to another such container
    bool surveyed;       // it can lead to a struct that is both pointed to and held by value
    nb::object type;     // the model's
    nb::object cls;      // a struct's or enum's class; a scalar's dtype
    nb::object members;  // an enum's, by value
    std::string text;    // a count as it was written; why an opaque type cannot be copied
    std::vector<Field> fields;
    std::vector<const Field*> flat_first;  // so that counts are written before they are checked
    std::vector<Term> terms;

    PyTypeObject* python_class() const { return reinterpret_cast<PyTypeObject*>(cls.ptr()); }
    PyArray_Descr* dtype() const { return reinterpret_cast<PyArray_Descr*>(cls.ptr()); }

    // Where the items start in a block of this container.
    u64 prefix() const {
        return kind == Kind::kBag ? round_up(sizeof(detail::BagSegment), item->align) : 0;
    }

    // The value of a count in the struct at `owner`. One that overflows is the largest i64.
    i64 count_in(const char* owner) const;
};

class Plan {
public:
    Plan(nb::list steps, nb::object foreign, bool plain_attributes);
    Plan(const Plan&) = delete;

    const Node& root() const { return nodes_.front(); }

    nb::object foreign;     // the class of values that are already on a device
    bool plain_attributes;  // no field is computed, so reference counts tell what is shared

private:
    std::vector<Node> nodes_;
};

}  // namespace cunest::transfer
