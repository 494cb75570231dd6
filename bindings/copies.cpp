// Plans, and the reader and writer that they are used with.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "core/copy/maps.hpp"
#include "core/copy/trace.hpp"
#include "nests.hpp"
#include "new_array.hpp"
#include "pack.hpp"

namespace cunest::bindings {
namespace {

// Adds blocks to a nest for a `with` statement: all of them, or on an exception none.
struct PyWriter {
    PyWriter(PyNest& of, Stream stream) : nest(of.nest), stream(stream) {}
    SpanWriter& writer() { return made ? *made : throw std::logic_error("a writer needs `with`"); }

    std::shared_ptr<Nest> nest;
    Stream stream;
    std::unique_ptr<SpanWriter> made{};
};

std::vector<u64> place(PyWriter& self, const std::vector<nb::int_>& sizes, u64 align) {
    SpanWriter& writer = self.writer();
    std::vector<u64> addresses;
    for (const nb::int_& size : sizes) {
        u64 bytes;
        if (!nb::try_cast(size, bytes)) bytes = -1;
        const Spot spot = writer.take(bytes, align);
        writer.finish(spot);
        addresses.push_back(spot.address);
    }
    writer.flush();
    return addresses;
}

void apply(PyWriter& self, u64 address, nb::handle data,
           const std::vector<std::pair<u64, u64>>& freed, bool may_dangle,
           std::vector<u64> followers, i64 shift) {
    const Bytes bytes(data);
    Change change{address,   {bytes.data(), bytes.size()}, {}, std::move(followers), u64(shift),
                  may_dangle};
    for (const auto& [start, size] : freed) change.freed.push_back({start, size});
    without_gil([&] { self.writer().apply(change); });
}

std::vector<std::pair<u64, u64>> runs(PyReader& self, const Plan& plan, u64 address,
                                      nb::bytes owner) {
    Reader& reader = self.reader();
    const Node& node = plan.root();
    std::unique_ptr<char[]> spare;
    const char* at = reader.bytes_at(address, node.size, spare);
    std::vector<std::pair<u64, u64>> found;
    for (const Items& items : node.shape == Shape::kSegments
                                  ? reader.segments(node, at)
                                  : std::vector{reader.items(node, at, owner.c_str())}) {
        found.emplace_back(items.address, items.count);
    }
    return found;
}

nb::tuple traced(PyReader& self, const Plan& plan, u64 address, u64 count, Reach reach) {
    Reader& reader = self.reader();
    const Trace found =
        without_gil([&] { return trace(plan.root(), reader, address, count, reach); });
    return nb::make_tuple(as_bytes(found.blocks), as_bytes(found.links), as_bytes(found.loans),
                          as_bytes(found.patches));
}

nb::list by_field(PyReader& self, const Plan& plan, u64 address) {
    Reader& reader = self.reader();
    const auto found = without_gil([&] { return bytes_by_field(plan.root(), reader, address); });
    nb::list fields = new_list();
    for (const auto& [field, bytes] : found) {
        const auto* node = static_cast<const Node*>(field.first);
        fields.append(node ? nb::make_tuple(node->type, node->attributes[field.second].name, bytes)
                           : nb::make_tuple(nb::none(), "", bytes));
    }
    return fields;
}

void gather(PyReader& self, nb::handle target, nb::handle pieces) {
    struct Piece {
        u64 address, size, offset;
    };
    Reader& reader = self.reader();
    const Bytes to(target, PyBUF_WRITABLE), list(pieces);
    Pulse pulse;
    for (u64 at = 0; at + sizeof(Piece) <= list.size(); at += sizeof(Piece)) {
        const auto piece = load<Piece>(list.data() + at);
        if (piece.offset + piece.size > to.size()) throw nb::value_error("the target is too short");
        reader.copy(to.data() + piece.offset, piece.address, piece.size);
        pulse.beat();
    }
}

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void read_map(MapReader* self, PyReader& from, const Plan& plan, u64 address) {
    std::unique_ptr<char[]> spare;
    const u64 table = load<u64>(from.reader().bytes_at(address, 8, spare));
    new (self) MapReader(from.reader(), plan.root(), table);
}

nb::tuple entries_of(PyReader& from, const Plan& plan, nb::handle maps) {
    const Bytes tables(maps);
    std::vector<u64> offsets{0}, entries;
    Pulse pulse;
    for (u64 at = 0; at + 8 <= tables.size(); at += 8, pulse.beat()) {
        MapReader map(from.reader(), plan.root(), load<u64>(tables.data() + at));
        map.each([&](u64 entry) { entries.push_back(entry); });
        offsets.push_back(entries.size());
    }
    return nb::make_tuple(as_bytes(offsets), as_bytes(entries));
}

nb::tuple plain_tables(nb::handle bags, nb::handle lengths) {
    const Bytes segments(bags), counts(lengths);
    std::vector<u64> offsets{0}, words;
    for (u64 at = 0; at + 8 <= std::min(segments.size(), counts.size()); at += 8) {
        if (const u64 count = load<u64>(counts.data() + at)) {
            words.resize(words.size() + detail::table_bytes(0, count) / 8);
            char* table = reinterpret_cast<char*>(&words[offsets.back()]);
            make_plain_table(table, load<u64>(segments.data() + at), count);
        }
        offsets.push_back(words.size());
    }
    return nb::make_tuple(as_bytes(offsets), as_bytes(words));
}

void bind_maps(nb::module_& m) {
    using nb::keep_alive;
    m.def("entries_of", &entries_of).def("plain_tables", &plain_tables);
    nb::class_<MapReader>(m, "MapReader")
        .def("__init__", &read_map, keep_alive<1, 2>(), keep_alive<1, 3>())
        .def_prop_ro("size", &MapReader::size)
        .def_prop_ro("has_index", [](MapReader& self) { return self.table.bits != 0; })
        .def("find", [](MapReader& self, nb::bytes key) { return self.find(view_of(key)); });
    const auto begin = [](MapEdit* self, PyReader& reader, PyWriter& to, const Plan& plan, u64 at) {
        new (self) MapEdit(reader.reader(), to.writer(), plan.root(), at);
    };
    nb::class_<MapEdit>(m, "MapEdit")
        .def("__init__", begin, keep_alive<1, 2>(), keep_alive<1, 3>(), keep_alive<1, 4>())
        .def("insert", [](MapEdit& self, nb::bytes key) { return self.insert(view_of(key)); })
        .def("erase", [](MapEdit& self, nb::bytes key) { self.erase(view_of(key)); })
        .def("index", &MapEdit::index)
        .def("apply", [](MapEdit& self, PyWriter& to, u64 address, nb::bytes data,
                         bool may_dangle) {
            Change& change = self.change;
            change.address = address, change.data = view_of(data), change.may_dangle = may_dangle;
            without_gil([&] { to.writer().apply(change); });
        });
}

void bind_reader(nb::module_& m) {
    nb::class_<PyReader> reader(m, "Reader");
    reader
        .def("read",
             [](PyReader& self, u64 address, u64 size) {
                 std::unique_ptr<char[]> spare;
                 return nb::bytes(self.reader().bytes_at(address, size, spare), size);
             })
        .def("unpack",
             [](PyReader& self, const Plan& plan, u64 address, nb::bytes owner, nb::list trail) {
                 return unpack(plan, self.reader(), address, owner, trail);
             })
        .def("runs", &runs)
        .def("trace", &traced)
        .def("bytes_by_field", &by_field)
        .def("gather", &gather);
    const auto leave = [](PyReader& self, bool failed) {
        Device& device = self.nest->device;
        if (!self.hold) return;
        if (failed) without_gil([&] { device.drain(device.own_stream); });
        self.made = nullptr;
        self.hold = {};
        self.nest->clean_up(false);
        release_dropped();
    };
    const auto enter = [=](nb::pointer_and_handle<PyReader> self) -> nb::object {
        Nest& nest = *self.p->nest;
        nest.check_open();
        Hold first;
        if (!self.p->may_block && !(first = Hold(nest.lock, std::try_to_lock))) return nb::none();
        without_gil([&] { self.p->hold = nest.hold_idle(); });
        try {
            return self.p->then.is_none() ? nb::borrow(self.h) : call(self.p->then, self.h);
        } catch (const std::exception&) {
            leave(*self.p, true);
            throw;
        }
    };
    def_with(reader, enter, leave);
}

void bind_writer(nb::module_& m) {
    nb::class_<PyWriter> writer(m, "Writer");
    writer.def(nb::init<PyNest&, Stream>())
        .def("place", &place)
        .def("use_holes", [](PyWriter& self) { self.writer().use_holes(); })
        .def("apply", &apply);
    const auto enter = [](nb::pointer_and_handle<PyWriter> self) {
        self.p->made = std::make_unique<SpanWriter>(*self.p->nest, self.p->stream, kBlocking);
        return nb::borrow(self.h);
    };
    def_with(writer, enter, [](PyWriter& self, bool failed) {
        // It ends here even if the commit fails, while the nest is still held.
        const auto ending = std::move(self.made);
        if (!failed) ending->commit();
    });
}

// As `set(map(type, values))`, which takes longer than the upload of those values.
nb::set classes_in(nb::iterable values) {
    nb::set classes = new_set();
    PyTypeObject* last = nullptr;  // the set keeps it alive
    Pulse pulse;
    for (nb::handle value : values) {
        pulse.beat();
        if (Py_TYPE(value.ptr()) == last) continue;
        last = Py_TYPE(value.ptr());
        classes.add(value.type());
    }
    return classes;
}

void bind_packer(nb::module_& m) {
    using nb::arg, nb::object;
    nb::class_<Fitter>(m, "Fitter")
        .def(nb::init<object, object, object, object, object, object, object>(), arg(), arg(),
             arg() = nb::none(), arg() = nb::none(), arg() = nb::none(), arg() = nb::none(),
             arg() = nb::none());
    m.def(
        "pack_root",
        [](const Plan& plan, nb::handle value, PyWriter& to, Fitter& fitter, nb::list trail) {
            return Packer(plan, &to.writer(), fitter, trail).pack_root(value);
        },
        arg(), arg().none(), arg(), arg(), arg());
    m.def(
        "pack_inline",
        [](const Plan& plan, nb::handle value, PyWriter* to, Fitter& fitter, nb::list trail,
           u64 address, nb::bytes owner) {
            return Packer(plan, to ? &to->writer() : nullptr, fitter, trail)
                .pack_inline(value, address, owner);
        },
        arg(), arg().none(), arg().none(), arg(), arg(), arg(), arg());
    m.def("pack_items", [](const Plan& plan, nb::handle value, PyWriter& to, Fitter& fitter,
                           nb::list trail, u64 address) {
        Packer(plan, &to.writer(), fitter, trail).pack_items(value, address);
    });
    m.def(
        "pack_key",
        [](const Plan& plan, nb::handle value, Fitter& fitter) {
            return Packer(plan, nullptr, fitter, {}).pack_key(value);
        },
        arg(), arg().none(), arg());
    m.def("classes_in", &classes_in);
    m.def("new_array", [](nb::handle dtype, const std::vector<npy_intp>& shape) {
        if (!PyArray_DescrCheck(dtype.ptr())) throw nb::type_error("expected a dtype");
        u64 bytes = nb::cast<u64>(dtype.attr("itemsize"));
        for (npy_intp extent : shape) bytes *= extent;
        return new_array(reinterpret_cast<PyArray_Descr*>(dtype.ptr()), int(shape.size()),
                         shape.data(), bytes);
    });
    m.def("header", [](u64 items, const std::vector<u64>& shape, u64 capacity) {
        std::vector<char> bytes(Header::size(shape.size()));
        Header::write(bytes.data(), items, shape.data(), shape.size(), capacity);
        return as_bytes(bytes);
    });
}

}  // namespace

void bind_copies(nb::module_& m) {
    nb::enum_<Shape>(m, "Shape")
        .value("BYTES", Shape::kBytes)
        .value("RECORD", Shape::kRecord)
        .value("ARRAY", Shape::kArray)
        .value("SEQUENCE", Shape::kSequence)
        .value("SEGMENTS", Shape::kSegments)
        .value("MAP", Shape::kMap)
        .value("POINTER", Shape::kPointer)
        .value("UNION", Shape::kUnion)
        .value("OPAQUE", Shape::kOpaque);
    nb::enum_<Count>(m, "Count")
        .value("ONE", Count::kOne)
        .value("TERMS", Count::kTerms)
        .value("BLOCK", Count::kBlock)
        .value("TERMINATED", Count::kTerminated);
    nb::enum_<Form>(m, "Form")
        .value("NUMBER", Form::kNumber)
        .value("ENUM", Form::kEnum)
        .value("OBJECT", Form::kObject)
        .value("TUPLE", Form::kTuple)
        .value("LIST", Form::kList)
        .value("ARRAY", Form::kArray)
        .value("STR", Form::kStr)
        .value("BYTES", Form::kBytes)
        .value("TARGET", Form::kTarget)
        .value("UNION", Form::kUnion)
        .value("MAP", Form::kMap)
        .value("NONE", Form::kNone);
    nb::enum_<Storage>(m, "Storage")
        .value("ATTRIBUTES", Storage::kAttributes)
        .value("ITEMS", Storage::kItems)
        .value("KEYS", Storage::kKeys);
    nb::enum_<Reach>(m, "Reach")
        .value("OWNED", Reach::kOwned)
        .value("ALL", Reach::kAll)
        .value("LINKS", Reach::kLinks)
        .value("IMAGE", Reach::kImage);
    nb::class_<Plan>(m, "Plan").def(nb::init<nb::list, nb::object, nb::object, bool>());
    bind_reader(m);
    bind_writer(m);
    bind_maps(m);
    bind_packer(m);
}

}  // namespace cunest::bindings
