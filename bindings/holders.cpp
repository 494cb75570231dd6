#include "holders.hpp"

namespace cunest::bindings {
namespace {

bool is_record(PyObject* value, const Node& node) {
    return Py_IS_TYPE(value, node.python_class()) ||
           nb::hasattr(nb::handle(value).type(), "__dataclass_fields__");
}

}  // namespace

void Holders::start_inline(PyObject* value, const Node& node, u64 address) {
    outside_.items.address = address;
    visit(value, node, &outside_, 0);
    drain();
}

void Holders::start_target(PyObject* value, const Node& node) {
    if (is_record(value, node)) meet(value, node);
    drain();
}

nb::object Holders::adapted(PyObject* value, const Node& node) {
    if (is_list_or_tuple(value)) return nb::borrow(value);
    return call(fitter_.adapted, node.type, nb::handle(value));
}

nb::object Holders::record_of(PyObject* value, const Node& place, const Node& node) {
    if (is_record(value, node)) return nb::borrow(value);
    nb::object other = adapted(value, place);
    return is_record(other.ptr(), node) ? other : nb::object();
}

Holder& Holders::meet(PyObject* object, const Node& node) {
    u64& known = table_.entry(object, &node);
    if (!known) known = reinterpret_cast<u64>(&found_.emplace_back(Holder{object, &node}));
    return *reinterpret_cast<Holder*>(known);
}

void Holders::visit(PyObject* value, const Node& node, Holder* holder, u64 offset) {
    if (!node.has_holders || value == Py_None) return;
    pulse_.beat();
    if (node.form == Form::kObject) {
        const nb::object record = record_of(value, node, node);
        if (!record) return;
        Holder& held = meet(record.ptr(), node);
        held.holder = holder;
        held.offset = offset;
        ++held.copies;
    } else if (node.form == Form::kTarget) {
        if (node.item->form != Form::kObject) return;
        const nb::object record = record_of(value, node, *node.item);
        if (record) meet(record.ptr(), *node.item);
    } else if (node.form == Form::kTuple) {
        visit_items(adapted(value, node).ptr(), *node.item, holder, offset);
    } else if (!is_list_or_tuple(value) || Py_SIZE(value) > 0) {
        meet(value, node);
    }
}

u64 Holders::visit_items(PyObject* sequence, const Node& item, Holder* holder, u64 offset) {
    const nb::object items = is_list_or_tuple(sequence)
                                 ? nb::borrow(sequence)
                                 : call(fitter_.items_of, nb::handle(sequence));
    Py_ssize_t i = 0;
    for (; i < Py_SIZE(items.ptr()); ++i) {
        const nb::object value = nb::borrow(PySequence_Fast_GET_ITEM(items.ptr(), i));
        visit(value.ptr(), item, holder, offset + i * item.size);
    }
    return i;
}

void Holders::drain() {
    for (size_t next = 0; next < found_.size(); ++next) {
        Holder& holding = found_[next];
        if (holding.node->form != Form::kObject) {
            const nb::object items = adapted(holding.object, *holding.node);
            holding.length = visit_items(items.ptr(), *holding.node->item, &holding, 0);
            continue;
        }
        for (const Attribute& field : holding.node->attributes) {
            if (!field.node->has_holders) continue;
            const nb::object value = nb::getattr(holding.object, field.name, nb::none());
            visit(value.ptr(), *field.node, &holding, field.offset);
        }
    }
}

}  // namespace cunest::bindings
