// Python objects to finished device bytes, in one pass.
#pragma once

#include <deque>

#include "holders.hpp"

namespace cunest::bindings {

// The characters of an ASCII str, or of bytes, and how many they are.
inline std::pair<const char*, u64> text_in(PyObject* held) {
    if (PyBytes_Check(held)) return {PyBytes_AS_STRING(held), PyBytes_GET_SIZE(held)};
    return {static_cast<const char*>(PyUnicode_DATA(held)), PyUnicode_GET_LENGTH(held)};
}

// The loops handle the values that need no conversion. Any other goes to `fitter.fit(type, value)`
// (transfer/fitting.py), which returns one that they handle, or raises.
//
// When an error passes, `trail` gets the way back from the bad value: names, indices and
// `[key, is_in_key]`, then `(object,)` if the way ends at a queued object and not at the root.
class Packer {
public:
    // With no `writer`, nothing is allocated: `fitter` gives the bytes of every pointer.
    Packer(const Plan& plan, SpanWriter* writer, const Fitter& fitter, nb::list trail)
        : plan_(plan),
          writer_(writer),
          fitter_(fitter),
          trail_(std::move(trail)),
          holders_(fitter, plan.foreign) {}

    // The address of a new block with `value`, and its bytes unless it is a struct.
    nb::tuple pack_root(nb::handle value);
    // The bytes of `value`, for the place at `address`. `owner` is the struct around that place.
    nb::bytes pack_inline(nb::handle value, u64 address, nb::bytes owner);
    // Writes the items of `value`, a fitted list or array, from `address` on.
    void pack_items(nb::handle value, u64 address);
    // The bytes that a map's key is known by: see core/copy/maps.hpp.
    nb::bytes pack_key(nb::handle value);

private:
    // A block's contents: `count` items of a sequence, or one value.
    struct Job {
        nb::object value;
        const Node* item;
        Spot spot;
        i64 count;
        bool shared;
        nb::object map{};  // the dict or set, if `value` has its keys and values in turn
    };
    static constexpr i64 kSingle = -1;

    // What a value needs to know of its place. `shared` says that the value may be met again
    // although it has one reference, because something that holds it by value has more.
    struct Around {
        const char* owner;
        bool shared;
    };

    // Each writes to zeroed bytes.
    void fill(PyObject* value, const Node& node, char* at, Around around);
    void fill_other(PyObject* value, const Node& node, char* at, Around around);
    void fill_fitted_number(PyObject* value, const Node& node, char* at);
    void fill_struct(PyObject* value, const Node& node, char* at, bool shared);
    void fill_items(PyObject* sequence, const Node& item, char* at, u64 first, u64 count, u64 total,
                    Around around);
    void fill_fixed(PyObject* value, const Node& node, char* at, Around around);
    void fill_union(PyObject* value, const Node& node, char* at, Around around);
    void fill_pointer(PyObject* value, const Node& node, char* at, Around around);
    void fill_text(PyObject* value, const Node& node, char* at);
    // `items` is `value` as a list or a tuple.
    void fill_sequence(PyObject* value, PyObject* items, const Node& node, char* at, Around around);
    void fill_array(PyArrayObject* array, const Node& node, char* at, const char* owner);
    void fill_foreign(nb::handle value, const Node& node, char* at, const char* owner);
    void fill_map(PyObject* value, const Node& node, char* at);
    void fill_entries(PyObject* parts, const Node& entry, char* at, u64 first, u64 count);
    void fill_part(PyObject* value, const Node& node, char* at);

    // An ASCII str as it is, and anything else as bytes, or as what the fitter finds on the device.
    nb::object encoded(PyObject* value, const Node& node);
    nb::object parts_of(PyObject* value, const Node& node);
    nb::object without_repeats(nb::object parts, const Node& entry);
    void append_key(PyObject* value, const Node& node, std::string& key);
    std::string bytes_of(nb::handle value, u64 address, const char* owner);
    u64 target_address(PyObject* value, const Node& node);
    // `known`, if any, gets the address before the object's own pointers are followed.
    u64 new_target(PyObject* value, const Node& node, u64* known);
    u64 holder_address(Holder& holder);
    // The block for a list's or a dict's items, which a pointer into it may have taken already.
    Spot block_for(PyObject* value, const Node& node, u64 count);
    Spot take_items(const Node& node, u64 count);
    void send_array(PyObject* array, const Node& item, u64 address);
    void watch_for_cycle(PyObject* value, const Node& node);
    void start(Job job, const char* owner);
    void run(const Job& job, const char* owner);
    void drain();

    nb::object fit(PyObject* value, const Node& node) {
        return call(fitter_.fit, node.type, nb::handle(value));
    }
    bool is_foreign(nb::handle value) const { return value.type().is(plan_.foreign); }

    const Plan& plan_;
    SpanWriter* const writer_;
    const Fitter& fitter_;
    nb::list trail_;
    Holders holders_;
    ObjectTable targets_, queued_lists_;
    std::deque<Job> queue_;
    int depth_ = 0;
    u64 unclaimed_ = 0;  // blocks that were taken for a pointer, and whose list has not come yet
    bool cycles_checked_ = false;
    Pulse pulse_;
};

}  // namespace cunest::bindings
