#include "plan.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>

#include "attributes.hpp"

namespace cunest::bindings {

Code code_of(nb::handle dtype) {
    const char kind = nb::cast<std::string>(dtype.attr("kind"))[0];
    const int log_size = __builtin_ctz(nb::cast<int>(dtype.attr("itemsize")));
    const auto pick = [&](std::initializer_list<Code> by_size) {
        return by_size.begin()[log_size];
    };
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
        node.type = step.attr("type");
        node.cls = step.attr("cls");
        node.members = step.attr("members");
        if (!step.attr("dtype").is_none()) node.code = code_of(step.attr("dtype"));
        for (nb::handle field : step.attr("fields")) {
            PyObject* name = nb::object(field[0]).release().ptr();
            PyUnicode_InternInPlace(&name);
            Attribute& added = node.attributes.emplace_back(
                Attribute{nb::steal(name), node_at(field[1]), nb::cast<u64>(field[2])});
            node.fields.push_back({added.node, added.offset});
            if (const nb::object descriptor = field[3]; !descriptor.is_none()) {
                added.slot = slot_offset(descriptor);
            } else {
                added.index = shared_index(node.python_class(), added.name);
            }
        }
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
