#include "survey.hpp"

namespace cunest::transfer {
namespace {

bool is_record(PyObject* value, const Node& node) {
    return Py_IS_TYPE(value, node.python_class()) ||
           nb::hasattr(nb::handle(value).type(), "__dataclass_fields__");
}

}  // namespace

void Survey::start_inline(PyObject* value, const Node& node, u64 address) {
    outside_.items.address = address;
    visit(value, node, &outside_, 0);
    drain();
}

void Survey::start_target(PyObject* value, const Node& node) {
    if (is_record(value, node)) meet(value, node);
    drain();
}

nb::object Survey::adapted(PyObject* value, const Node& node) {
    if (is_list_or_tuple(value)) return nb::borrow(value);
    return fitter_.attr("adapted")(node.type, nb::handle(value));
}

nb::object Survey::record_of(PyObject* value, const Node& place, const Node& node) {
    if (is_record(value, node)) return nb::borrow(value);
    nb::object other = adapted(value, place);
    return is_record(other.ptr(), node) ? other : nb::object();
}

Holding& Survey::meet(PyObject* object, const Node& node) {
    u64& known = table_.entry(object, &node);
    if (!known) known = reinterpret_cast<u64>(&holdings_.emplace_back(Holding{object, &node}));
    return *reinterpret_cast<Holding*>(known);
}

void Survey::visit(PyObject* value, const Node& node, Holding* holder, u64 offset) {
    if (!node.surveyed || value == Py_None) return;
    pulse_.beat();
    if (node.kind == Kind::kStruct) {
        const nb::object record = record_of(value, node, node);
        if (!record) return;
        Holding& held = meet(record.ptr(), node);
        held.holder = holder;
        held.offset = offset;
        ++held.copies;
    } else if (node.kind == Kind::kOne) {
        if (node.item->kind != Kind::kStruct) return;
        const nb::object record = record_of(value, node, *node.item);
        if (record) meet(record.ptr(), *node.item);
    } else if (node.kind == Kind::kFixed) {
        visit_items(adapted(value, node).ptr(), *node.item, holder, offset);
    } else if (!is_list_or_tuple(value) || Py_SIZE(value) > 0) {
        meet(value, node);
    }
}

u64 Survey::visit_items(PyObject* sequence, const Node& item, Holding* holder, u64 offset) {
    const nb::object items = is_list_or_tuple(sequence)
                                 ? nb::borrow(sequence)
                                 : fitter_.attr("items_of")(nb::handle(sequence));
    Py_ssize_t i = 0;
    for (; i < Py_SIZE(items.ptr()); ++i) {
        const nb::object value = nb::borrow(PySequence_Fast_GET_ITEM(items.ptr(), i));
        visit(value.ptr(), item, holder, offset + i * item.size);
    }
    return i;
}

void Survey::drain() {
    for (size_t next = 0; next < holdings_.size(); ++next) {
        Holding& holding = holdings_[next];
        if (holding.node->kind != Kind::kStruct) {
            const nb::object items = adapted(holding.object, *holding.node);
            holding.length = visit_items(items.ptr(), *holding.node->item, &holding, 0);
            continue;
        }
        for (const Field& field : holding.node->fields) {
            if (!field.node->surveyed) continue;
            const nb::object value = nb::getattr(holding.object, field.name, nb::none());
            visit(value.ptr(), *field.node, &holding, field.offset);
        }
    }
}

}  // namespace cunest::transfer
