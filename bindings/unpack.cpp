// Device bytes to new Python objects.
#include "core/copy/maps.hpp"
#include "new_array.hpp"
#include "records.hpp"
#include "scalars.hpp"

namespace cunest::bindings {
namespace {

// Everything that an unpack makes stays alive, so collections during it would be wasted.
class CollectorPause {
public:
    CollectorPause() : was_on_(PyGC_Disable()) {}
    CollectorPause(const CollectorPause&) = delete;
    ~CollectorPause() {
        if (was_on_) PyGC_Enable();
    }

private:
    bool was_on_;
};

class Unpacker {
public:
    Unpacker(const Plan& plan, Reader& reader, nb::list trail)
        : plan_(plan), reader_(reader), trail_(std::move(trail)) {}

    nb::object run(const Node& node, u64 address, const char* owner) {
        std::unique_ptr<char[]> spare;
        const char* at = node.flat ? reader_.flat_bytes_at(address, node.size, spare)
                                   : reader_.bytes_at(address, node.size, spare);
        const nb::object root = value(node, at, address, owner);
        for (; !queue_.empty(); queue_.pop_front()) {
            const Job& job = queue_.front();
            try {
                at = reader_.bytes_at(job.address, job.node->size, spare);
                fill(job.object, *job.node, at, job.address);
            } catch (const std::exception&) {
                trail_.append(nb::make_tuple(job.object, root));
                throw;
            }
        }
        return root;
    }

private:
    struct Job {
        nb::object object;
        const Node* node;
        u64 address;
    };

    // `at` has the bytes that lie at `address`.
    nb::object value(const Node& node, const char* at, u64 address, const char* owner) {
        if (node.form == Form::kNumber) return load_scalar(node, at);
        if (node.shape == Shape::kPointer && load<u64>(at) == 0) {
            if (node.nullable) return nb::none();
            fail(Error::kPointer, "a null pointer where the type allows none");
        }
        return other(node, at, address, owner);
    }

    nb::object other(const Node& node, const char* at, u64 address, const char* owner) {
        switch (node.form) {
            case Form::kEnum:
                return member(node, at);
            case Form::kObject:
                return record(node, at, address);
            case Form::kTuple:
                return fixed(node, at, address, owner);
            case Form::kUnion: {
                const int live = node.member_in(at);
                return live < 0 ? nb::none()
                                : value(*node.attributes[live].node, at, address, nullptr);
            }
            case Form::kMap:
                return map(node, load<u64>(at));
            case Form::kNone:
                fail(Error::kSchema, node.text);
            default:
                break;
        }
        if (node.shape == Shape::kSegments) return chain(node, at);
        if (node.shape == Shape::kPointer && node.item->shape == Shape::kOpaque)
            fail(Error::kSchema, node.item->text);
        const Items items = reader_.items(node, at, owner);
        if (node.form == Form::kTarget) {
            std::unique_ptr<char[]> spare;
            const char* target = reader_.bytes_at(items.address, node.item->size, spare);
            return value(*node.item, target, items.address, owner);
        }
        if (node.form == Form::kStr || node.form == Form::kBytes) return text(node, items);
        nb::object all =
            node.form == Form::kArray ? array(node, at, items) : list(node, items, owner);
        return node.wrap.is_none() ? all : call(node.wrap, all);
    }

    nb::object list(const Node& node, const Items& items, const char* owner) {
        if (node.shape == Shape::kSequence) claim(node, items);
        nb::object list = own(PyList_New(items.count));
        fill_list(list, 0, *node.item, items, owner);
        return list;
    }

    nb::object member(const Node& node, const char* at) {
        const nb::object number = load_scalar(node, at);
        if (PyObject* known = PyDict_GetItem(node.members.ptr(), number.ptr())) {
            return nb::borrow(known);
        }
        return call(plan_.member_of, node.type, number);
    }

    nb::object record(const Node& node, const char* at, u64 address) {
        // The result holds each object in the table, until an error ends the walk.
        PyObject** known = nullptr;
        if (node.tracked && reader_.in_arena(address)) {
            known = &objects_.of_struct(node, address - reader_.base);
            if (*known) return nb::borrow(*known);
        }
        pulse_.beat();
        nb::object object = new_record(node, empty_);
        if (known) *known = object.ptr();
        // A key must be whole before it is hashed.
        if (depth_ >= kDeepest && !node.flat && !node.in_key) {
            queue_.push_back({object, &node, address});
        } else {
            ++depth_;
            fill(object, node, at, address);
            --depth_;
        }
        return object;
    }

    void fill(nb::handle object, const Node& node, const char* at, u64 address) {
        for (const Attribute& field : node.attributes) {
            try {
                nb::object held = value(*field.node, at + field.offset, address + field.offset, at);
                set_field(object.ptr(), node, field, std::move(held));
            } catch (const std::exception&) {
                trail_.append(field.name);
                throw;
            }
        }
        if (!node.absent.empty()) set_absent(object.ptr(), node);
    }

    nb::object element(u64 index, const Node& item, const char* at, u64 address,
                       const char* owner) {
        try {
            return value(item, at, address, owner);
        } catch (const std::exception&) {
            trail_.append(index);
            throw;
        }
    }

    nb::object fixed(const Node& node, const char* at, u64 address, const char* owner) {
        nb::object tuple = own(PyTuple_New(node.length));
        for (u64 i = 0; i < node.length; ++i) {
            const u64 offset = node.offset_at(i);
            nb::object item = element(i, node.item_at(i), at + offset, address + offset, owner);
            PyTuple_SET_ITEM(tuple.ptr(), i, item.release().ptr());
        }
        return tuple;
    }

    void fill_list(nb::handle list, u64 first, const Node& item, Items items, const char* owner) {
        std::unique_ptr<char[]> spare;
        const u64 step = std::max<u64>(item.size, 1);
        for (u64 done = 0, address = items.address; done < items.count;) {
            // As many as lie in one slab, or the one that crosses into the next.
            const u64 left = heap::kSlabBytes - (address - reader_.base) % heap::kSlabBytes;
            const u64 count = std::clamp<u64>(left / step, 1, items.count - done);
            const char* at = reader_.bytes_at(address, count * item.size, spare);
            for (u64 i = 0; i < count; ++i, ++done, at += item.size, address += item.size) {
                nb::object value = element(first + done, item, at, address, owner);
                PyList_SET_ITEM(list.ptr(), first + done, value.release().ptr());
            }
        }
    }

    // A container that held itself would be unpacked for ever.
    void claim(const Node& node, const Items& items) {
        if (!node.recursive || items.count == 0) return;
        PyObject*& claimed = objects_.of_storage(node, items.address - reader_.base);
        if (claimed) fail(Error::kPointer, "another container has the same storage");
        claimed = Py_None;
    }

    nb::object chain(const Node& node, const char* at) {
        const std::vector<Items> segments = reader_.segments(node, at);
        u64 count = 0;
        for (const Items& items : segments) count += items.count;
        if (node.form == Form::kArray) return joined(*node.item, segments, npy_intp(count));
        nb::object list = own(PyList_New(count));
        count = 0;
        for (const Items& items : segments) {
            claim(node, items);
            fill_list(list, count, *node.item, items, nullptr);
            count += items.count;
        }
        return list;
    }

    nb::object map(const Node& node, u64 table) {
        MapReader map(reader_, node, table);
        const Node& entry = *node.item;
        const bool is_dict = node.wrap.is_none();
        const nb::object all = own(is_dict ? PyDict_New() : PyList_New(0));
        for (const Items& items : map.segments) claim(node, items);
        std::unique_ptr<char[]> spare;
        // Entries go in by the batch, so that the dict's cache misses overlap.
        constexpr size_t kBatch = 256;
        std::vector<std::pair<nb::object, nb::object>> batch;
        map.each([&](u64 address) {
            pulse_.beat();
            const char* at = reader_.bytes_at(address, entry.size, spare);
            const nb::object key = value(entry.item_at(0), at, address, nullptr);
            if (!is_dict) return nb::borrow<nb::list>(all).append(key);
            under_key(key, [&] {
                const u64 offset = entry.offset_at(1);
                batch.emplace_back(key,
                                   value(entry.item_at(1), at + offset, address + offset, nullptr));
            });
            if (batch.size() == kBatch) insert(all, batch);
        });
        insert(all, batch);
        return is_dict ? all : call(node.wrap, all);
    }

    void insert(nb::handle dict, std::vector<std::pair<nb::object, nb::object>>& batch) {
        for (const auto& pair : batch) {
            PyObject *key = pair.first.ptr(), *held = pair.second.ptr();
            under_key(key, [&] {
                const Py_ssize_t count = PyDict_GET_SIZE(dict.ptr());
                if (into_python([&] { return PyDict_SetItem(dict.ptr(), key, held); }))
                    throw nb::python_error();
                if (PyDict_GET_SIZE(dict.ptr()) == count) {
                    fail(Error::kData,
                         "in Python this key equals another, whose value would be lost");
                }
            });
        }
        batch.clear();
    }

    template <class Work>
    void under_key(nb::handle key, Work work) {
        try {
            work();
        } catch (const std::exception&) {
            trail_.append(step_to(key.ptr(), false));
            throw;
        }
    }

    nb::object joined(const Node& item, const std::vector<Items>& segments, npy_intp count) {
        nb::object array = new_array(item.dtype(), 1, &count, count * item.size);
        char* to = PyArray_BYTES(reinterpret_cast<PyArrayObject*>(array.ptr()));
        for (const Items& items : segments) {
            reader_.copy(to, items.address, items.count * item.size);
            to += items.count * item.size;
        }
        return array;
    }

    nb::object text(const Node& node, const Items& items) {
        if (node.form == Form::kBytes) {
            nb::object bytes = own(PyBytes_FromStringAndSize(nullptr, items.count));
            reader_.copy(PyBytes_AS_STRING(bytes.ptr()), items.address, items.count);
            return bytes;
        }
        std::unique_ptr<char[]> spare;
        const char* at = reader_.bytes_at(items.address, items.count, spare);
        return own(PyUnicode_DecodeUTF8(at, items.count, "surrogateescape"));
    }

    nb::object array(const Node& node, const char* at, const Items& items) {
        npy_intp shape[NPY_MAXDIMS];
        shape[0] = npy_intp(items.count);
        const int axes = int(node.axes());
        if (axes > 1) std::memcpy(shape, at + Header::kShapeAt, 8 * axes);
        const u64 bytes = items.count * node.item->size;
        nb::object array = new_array(node.item->dtype(), axes, shape, bytes);
        reader_.copy(PyArray_BYTES(reinterpret_cast<PyArrayObject*>(array.ptr())), items.address,
                     bytes);
        return array;
    }

    const Plan& plan_;
    Reader& reader_;
    nb::list trail_;
    const nb::tuple empty_ = nb::make_tuple();
    AddressTable<PyObject*> objects_;
    std::deque<Job> queue_;
    int depth_ = 0;
    Pulse pulse_;
};

}  // namespace

nb::object unpack(const Plan& plan, Reader& reader, u64 address, nb::bytes owner, nb::list trail) {
    const CollectorPause pause;
    return Unpacker(plan, reader, std::move(trail)).run(plan.root(), address, owner.c_str());
}

}  // namespace cunest::bindings
