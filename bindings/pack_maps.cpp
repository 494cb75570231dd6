// How dicts and sets are written: as one segment of entries, and a table with no index.
#include <unordered_map>

#include "core/copy/maps.hpp"
#include "pack.hpp"

namespace cunest::bindings {
namespace {

// Whether `key` has the same bytes as another such key only if the two are equal in Python.
bool converts_exactly(PyObject* key, const Node& node) {
    switch (node.form) {
        case Form::kNumber:
            return node.code == Code::kBool ? PyBool_Check(key) : PyLong_CheckExact(key);
        case Form::kBytes:
            return PyBytes_CheckExact(key);
        case Form::kStr:
            if (!PyUnicode_CheckExact(key)) return false;
            // A lone surrogate stands for a byte, and some of those for a character.
            if (PyUnicode_KIND(key) == PyUnicode_1BYTE_KIND) return true;
            for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(key); ++i) {
                if (Py_UNICODE_IS_SURROGATE(PyUnicode_READ_CHAR(key, i))) return false;
            }
            return true;
        case Form::kTuple:
            if (!PyTuple_CheckExact(key) || u64(Py_SIZE(key)) != node.length) return false;
            for (u64 i = 0; i < node.length; ++i) {
                if (!converts_exactly(PyTuple_GET_ITEM(key, i), node.item_at(i))) return false;
            }
            return true;
        default:
            return false;
    }
}

}  // namespace

void Packer::append_key(PyObject* value, const Node& node, std::string& key) {
    if (node.shape == Shape::kBytes) {
        key.append(node.size, '\0');
        fill_other(value, node, &key[key.size() - node.size], {});
    } else if (node.shape == Shape::kSequence) {
        const nb::object held = encoded(value, node);
        const auto [text, length] = text_in(held.ptr());
        key.append(reinterpret_cast<const char*>(&length), 4).append(text, length);
    } else if (node.form == Form::kTuple) {
        const bool ready = PyTuple_Check(value) && u64(Py_SIZE(value)) == node.length;
        const nb::object items = ready ? nb::borrow(value) : fit(value, node);
        for (u64 i = 0; i < node.length; ++i) {
            append_key(PySequence_Fast_GET_ITEM(items.ptr(), i), node.item_at(i), key);
        }
    } else {
        const bool ready = Py_IS_TYPE(value, node.python_class()) || is_bare_row(value, node);
        const nb::object record = ready ? nb::borrow(value) : fit(value, node);
        for (const Attribute& field : node.attributes) {
            append_key(read_field(record.ptr(), node, field).ptr(), *field.node, key);
        }
    }
}

nb::bytes Packer::pack_key(nb::handle value) {
    std::string key;
    append_key(value.ptr(), plan_.root(), key);
    return nb::bytes(key.data(), key.size());
}

// A set loses the later of two keys that become the same. A dict would lose a value.
nb::object Packer::without_repeats(nb::object parts, const Node& entry) {
    std::unordered_map<std::string, PyObject*> seen(Py_SIZE(parts.ptr()) / entry.length);
    nb::list kept = new_list();
    for (Py_ssize_t i = 0; i < Py_SIZE(parts.ptr()); i += entry.length) {
        pulse_.beat();
        PyObject* key = PyList_GET_ITEM(parts.ptr(), i);
        try {
            std::string bytes;
            append_key(key, entry.item_at(0), bytes);
            const auto [first, is_new] = seen.emplace(std::move(bytes), key);
            if (is_new && entry.length == 1) kept.append(nb::handle(key));
            if (is_new || entry.length == 1) continue;
            fail(Error::kData,
                 std::string("it becomes the same key as ") + nb::repr(first->second).c_str());
        } catch (const std::exception&) {
            trail_.append(step_to(key, true));
            throw;
        }
    }
    return entry.length == 1 ? kept : parts;
}

// Keys and values in turn, in a list of our own: a dict that changes meanwhile cannot repeat a key.
nb::object Packer::parts_of(PyObject* value, const Node& node) {
    const Node &entry = *node.item, &key_node = entry.item_at(0);
    const bool is_set = entry.length == 1;
    const bool ready = is_set
                           ? PyAnySet_CheckExact(value)
                           : PyDict_Check(value) && Py_TYPE(value)->tp_iter == PyDict_Type.tp_iter;
    const nb::object source = ready ? nb::borrow(value) : fit(value, node);
    bool exact = ready || !is_set;
    nb::object parts;
    if (is_set) {
        parts = own(PySequence_List(source.ptr()));
        for (Py_ssize_t i = 0; exact && i < Py_SIZE(parts.ptr()); ++i) {
            exact = converts_exactly(PyList_GET_ITEM(parts.ptr(), i), key_node);
        }
    } else {
        // Making a list may run the collector, and so Python. Filling it cannot.
        while (!parts || Py_SIZE(parts.ptr()) != 2 * PyDict_GET_SIZE(source.ptr())) {
            parts = own(PyList_New(2 * PyDict_GET_SIZE(source.ptr())));
        }
        PyObject *key, *held, **to = PySequence_Fast_ITEMS(parts.ptr());
        for (Py_ssize_t at = 0; PyDict_Next(source.ptr(), &at, &key, &held);) {
            *to++ = Py_NewRef(key), *to++ = Py_NewRef(held);
            exact = exact && converts_exactly(key, key_node);
        }
    }
    return exact || u64(Py_SIZE(parts.ptr())) <= entry.length ? parts
                                                              : without_repeats(parts, entry);
}

void Packer::fill_map(PyObject* value, const Node& node, char* at) {
    nb::object parts = parts_of(value, node);
    const u64 count = Py_SIZE(parts.ptr()) / node.item->length;
    if (count == 0) return;
    const Spot spot = block_for(value, node, count);
    store(at, write_plain_table(*writer_, spot.address - node.prefix(), count));
    if (depth_ >= kDeepest && node.recursive) watch_for_cycle(value, node);
    start({std::move(parts), node.item, spot, i64(count), true, nb::borrow(value)}, nullptr);
}

void Packer::fill_entries(PyObject* parts, const Node& entry, char* at, u64 first, u64 count) {
    PyObject** values = PySequence_Fast_ITEMS(parts) + first * entry.length;
    for (u64 i = 0; i < count; ++i, at += entry.size, values += entry.length) {
        pulse_.beat();
        for (u64 part = 0; part < entry.length; ++part) {
            try {
                fill_part(values[part], entry.item_at(part), at + entry.offset_at(part));
            } catch (const std::exception&) {
                trail_.append(step_to(values[0], part == 0));
                throw;
            }
        }
    }
}

}  // namespace cunest::bindings
