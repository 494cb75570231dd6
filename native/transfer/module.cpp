// The Python face of the loops. transfer/_native.pyi describes it.
#define CUNEST_IMPORTS_NUMPY
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "copy.hpp"
#include "pack.hpp"
#include "trace.hpp"
#include "unpack.hpp"

namespace cunest::transfer {
namespace {

void copy(nb::handle target, nb::handle source) {
    const Buffer to(target, PyBUF_WRITABLE), from(source);
    if (to.size() < from.size()) throw nb::value_error("the target is shorter than the source");
    if (from.size() <= heap::kSlabBytes) {
        std::memcpy(to.data(), from.data(), from.size());
        return;
    }
    const nb::gil_scoped_release released;
    copy_in_parallel(to.data(), from.data(), from.size());
}

std::vector<u64> place(nb::handle spans, const std::vector<u64>& sizes, u64 align) {
    Placer placer(spans);
    std::vector<u64> addresses;
    for (u64 size : sizes) {
        const Spot spot = placer.take(size, align);
        placer.finish(spot);
        addresses.push_back(spot.address);
    }
    placer.close();
    return addresses;
}

nb::bytes read_bytes(Reader& reader, u64 address, u64 size) {
    std::unique_ptr<char[]> spare;
    return nb::bytes(reader.bytes_at(address, size, spare), size);
}

std::vector<std::pair<u64, u64>> runs(Reader& reader, const Plan& plan, u64 address,
                                      nb::bytes owner) {
    const Node& node = plan.root();
    std::unique_ptr<char[]> spare;
    const char* at = reader.bytes_at(address, node.size, spare);
    std::vector<std::pair<u64, u64>> found;
    for (const Items& items : node.kind == Kind::kBag
                                  ? reader.segments(node, at)
                                  : std::vector{reader.items(node, at, owner.c_str())}) {
        found.emplace_back(items.address, items.count);
    }
    return found;
}

template <class T>
nb::bytes as_bytes(const std::vector<T>& records) {
    return nb::bytes(records.data(), records.size() * sizeof(T));
}

nb::bytes reached(const Plan& plan, Reader& reader, u64 address, u64 count, bool owned) {
    const Reach reach = owned ? Reach::kOwned : Reach::kAll;
    return as_bytes(trace(plan, reader, address, count, reach).blocks);
}

nb::tuple outline(const Plan& plan, Reader& reader, u64 address) {
    const Trace found = trace(plan, reader, address, 1, Reach::kImage);
    return nb::make_tuple(as_bytes(found.blocks), as_bytes(found.links), as_bytes(found.loans));
}

void gather(Reader& reader, nb::handle target, nb::handle pieces) {
    struct Piece {
        u64 address, size, offset;
    };
    const Buffer to(target, PyBUF_WRITABLE), list(pieces);
    Pulse pulse;
    for (u64 at = 0; at + sizeof(Piece) <= list.size(); at += sizeof(Piece)) {
        const auto piece = load<Piece>(list.data() + at);
        if (piece.offset + piece.size > to.size()) throw nb::value_error("the target is too short");
        reader.copy(to.data() + piece.offset, piece.address, piece.size);
        pulse.beat();
    }
}

}  // namespace
}  // namespace cunest::transfer

NB_MODULE(_native, m) {
    using namespace cunest::transfer;
    using nb::arg;
    if (_import_array() < 0) throw nb::python_error();
    // Plans are cached until the process ends.
    nb::set_leak_warnings(false);

    nb::class_<Plan>(m, "Plan").def(nb::init<nb::list, nb::object, bool>());
    nb::class_<Reader>(m, "Reader")
        .def(nb::init<nb::object, u64, u64>())
        .def("read", &read_bytes)
        .def("runs", &runs)
        .def("gather", &gather);

    m.def(
        "pack_root",
        [](const Plan& plan, nb::handle value, nb::handle spans, nb::handle fitter,
           nb::list trail) { return Packer(plan, spans, fitter, trail).pack_root(value); },
        arg(), arg().none(), arg(), arg(), arg());
    m.def(
        "pack_inline",
        [](const Plan& plan, nb::handle value, nb::handle spans, nb::handle fitter, nb::list trail,
           u64 address, nb::bytes owner) {
            return Packer(plan, spans, fitter, trail).pack_inline(value, address, owner);
        },
        arg(), arg().none(), arg().none(), arg(), arg(), arg(), arg());
    m.def("pack_items", [](const Plan& plan, nb::handle value, nb::handle spans, nb::handle fitter,
                           nb::list trail, u64 address) {
        Packer(plan, spans, fitter, trail).pack_items(value, address);
    });
    m.def("unpack", &unpack);
    m.def("reached", &reached);
    m.def("outline", &outline);
    m.def("place", &place);
    m.def("write_entries", &write_entries);
    m.def("copy", &copy);
}
