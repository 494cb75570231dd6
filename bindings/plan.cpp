#include "plan.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>

#include "attributes.hpp"

namespace cunest::bindings {

namespace {

nb::object interned(nb::object text) {
    PyObject* name = text.release().ptr();
    PyUnicode_InternInPlace(&name);
    return nb::steal(name);
}

}  // namespace

Code code_of(nb::handle dtype) {
    const char kind = nb::cast<std::string>(dtype.attr("kind"))[0];
    const int log_size = __builtin_ctz(nb::cast<int>(dtype.attr("itemsize")));
    const auto pick = [&](std::initializer_list<Code> by_size) {
        return by_size.begin()[log_size];
    };
    if (kind == 'm' || kind == 'M') return Code::kTime;
    if (kind == 'c') return log_size == 3 ? Code::kC64 : Code::kC128;
    if (kind == 'i') return pick({Code::kI8, Code::kI16, Code::kI32, Code::kI64});
    if (kind == 'u') return pick({Code::kU8, Code::kU16, Code::kU32, Code::kU64});
    return pick({Code::kBool, Code::kF16, Code::kF32, Code::kF64});
}

Plan::Plan(nb::list steps, nb::object foreign, nb::object member_of, bool plain_attributes)
    : foreign(foreign),
      member_of(member_of),
      plain_attributes(plain_attributes),
      nodes_(steps.size()) {
    const auto node_at = [&](nb::handle number) { return &nodes_.at(nb::cast<size_t>(number)); };
    for (size_t i = 0; i < nodes_.size(); ++i) {
        const nb::object step = steps[i];
        Node& node = nodes_[i];
        node.number = u32(i);
        node.Layout::item = node.item = node_at(step.attr("item"));
#define CUNEST_READ(name) node.name = nb::cast<decltype(node.name)>(step.attr(#name))
        CUNEST_READ(shape), CUNEST_READ(count), CUNEST_READ(form), CUNEST_READ(size);
        CUNEST_READ(align), CUNEST_READ(length), CUNEST_READ(terminated), CUNEST_READ(may_borrow);
        CUNEST_READ(flat), CUNEST_READ(counts), CUNEST_READ(tracked), CUNEST_READ(recursive);
        CUNEST_READ(nullable), CUNEST_READ(has_holders), CUNEST_READ(text);
        CUNEST_READ(has_none), CUNEST_READ(storage), CUNEST_READ(in_key);
        node.is_struct = node.form == Form::kObject;
        node.type = step.attr("type");
        node.cls = step.attr("cls");
        node.members = step.attr("members");
        node.numbers = step.attr("numbers");
        node.wrap = step.attr("wrap");
        node.descr = step.attr("dtype");
        if (node.shape == Shape::kBytes) node.code = code_of(node.descr);
        for (nb::handle part : step.attr("fields")) {
            Attribute& added = node.attributes.emplace_back(
                Attribute{node_at(part.attr("step")), nb::cast<u64>(part.attr("offset")),
                          interned(part.attr("name")), interned(part.attr("key")),
                          nb::cast<Py_ssize_t>(part.attr("position")), part.attr("default"),
                          nb::cast<bool>(part.attr("omitted"))});
            node.fields.push_back({added.node, added.offset});
            if (const nb::object descriptor = part.attr("descriptor"); !descriptor.is_none()) {
                added.slot = slot_offset(descriptor);
            } else if (node.form == Form::kObject && node.storage == Storage::kAttributes) {
                added.index = shared_index(node.python_class(), added.name);
            }
        }
        for (nb::handle each : step.attr("absent")) node.absent.emplace_back(each[0], each[1]);
        for (nb::handle term : step.attr("terms")) {
            node.terms.push_back({nb::cast<i64>(term[0]), {}});
            for (nb::handle factor : nb::object(term[1])) {
                node.terms.back().factors.push_back({nb::cast<u64>(factor[0]),
                                                     nb::cast<u64>(factor[1]),
                                                     nb::cast<bool>(factor[2])});
            }
        }
    }
    for (Node& node : nodes_) {
        for (const Attribute& field : node.attributes) node.flat_first.push_back(&field);
        std::stable_partition(node.flat_first.begin(), node.flat_first.end(),
                              [](const Attribute* field) { return field->node->flat; });
    }
}

}  // namespace cunest::bindings
