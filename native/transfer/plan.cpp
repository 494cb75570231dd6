#include "plan.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <limits>

#include "attributes.hpp"
#include "scalars.hpp"

namespace cunest::transfer {
namespace {

template <class T>
T read(nb::handle step, const char* name) {
    return nb::cast<T>(step.attr(name));
}

}  // namespace

i64 Node::count_in(const char* owner) const {
    constexpr i64 kTooMany = std::numeric_limits<i64>::max();
    i64 sum = 0;
    for (const Term& term : terms) {
        i64 product = term.factor;
        for (const auto& [offset, code] : term.fields) {
            const i64 value = load_integer(code, owner + offset);
            if (code == Code::kU64 && value < 0) return kTooMany;
            if (__builtin_mul_overflow(product, value, &product)) return kTooMany;
        }
        if (__builtin_add_overflow(sum, product, &sum)) return kTooMany;
    }
    return sum;
}

Plan::Plan(nb::list steps, nb::object foreign, bool plain_attributes)
    : foreign(std::move(foreign)), plain_attributes(plain_attributes), nodes_(steps.size()) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
        const nb::object step = steps[i];
        Node& node = nodes_[i];
        node.number = u32(i);
        node.kind = Kind(read<int>(step, "kind"));
        node.code = Code(read<int>(step, "code"));
        node.size = read<u64>(step, "size");
        node.align = read<u64>(step, "align");
        node.length = read<u64>(step, "length");
        node.item = &nodes_.at(read<size_t>(step, "item"));
        node.flat = read<bool>(step, "flat");
        node.as_array = read<bool>(step, "as_array");
        node.nullable = read<bool>(step, "nullable");
        node.counts = read<bool>(step, "counts");
        node.tracked = read<bool>(step, "tracked");
        node.recursive = read<bool>(step, "recursive");
        node.surveyed = read<bool>(step, "surveyed");
        node.type = step.attr("type");
        node.cls = step.attr("cls");
        node.members = step.attr("members");
        node.text = read<std::string>(step, "text");
        for (nb::handle field : step.attr("fields")) {
            PyObject* name = nb::object(field[0]).release().ptr();
            PyUnicode_InternInPlace(&name);
            Field& added = node.fields.emplace_back(Field{
                nb::steal(name), &nodes_.at(nb::cast<size_t>(field[1])), nb::cast<u64>(field[2])});
            if (const nb::object descriptor = field[3]; !descriptor.is_none()) {
                added.slot = slot_offset(descriptor);
            } else {
                added.index = shared_index(node.python_class(), added.name);
            }
        }
        for (nb::handle term : step.attr("terms")) {
            node.terms.push_back({nb::cast<i64>(term[0]), {}});
            for (nb::handle field : nb::object(term[1])) {
                node.terms.back().fields.emplace_back(nb::cast<u64>(field[0]),
                                                      Code(nb::cast<int>(field[1])));
            }
        }
    }
    for (Node& node : nodes_) {
        for (const Field& field : node.fields) node.flat_first.push_back(&field);
        std::stable_partition(node.flat_first.begin(), node.flat_first.end(),
                              [](const Field* field) { return field->node->flat; });
    }
}

}  // namespace cunest::transfer
