#include "nests.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

namespace cunest::bindings {
namespace {

// Holds a nest for a `with` statement that queues work in a stream.
struct Work {
    std::shared_ptr<Nest> nest;
    Stream stream;
    Hold hold{};
};

template <class Method, class... Args>
auto of_nest(Method Nest::* method, Args...) {
    return [=](PyNest& self, Args... args) { return (*self.nest.*method)(args...); };
}

std::vector<u64> stats(PyNest& self) {
    NestHeap& heap = self.nest->heap;
    const Totals live = heap.arena.totals(heap.owner);
    return {live.blocks, live.bytes, heap.reserved_bytes(), heap.failed_allocations()};
}

nb::bytes blocks(PyNest& self) {
    NestHeap& heap = self.nest->heap;
    return as_bytes(without_gil([&] { return heap.arena.blocks(heap.owner); }));
}

}  // namespace

void bind_nests(nb::module_& m) {
    nb::class_<Pin>(m, "Pin");

    nb::class_<Work> work(m, "Work");
    const auto enter = [](Work& self) {
        without_gil([&] { self.hold = self.nest->begin_work(self.stream); });
    };
    def_with(work, enter, [](Work& self, bool failed) {
        const Hold hold = std::move(self.hold);
        try {
            without_gil([&] { self.nest->end_work(self.stream); });
        } catch (const Error&) {
            if (!failed) throw;
        }
    });

    using nb::arg;
    const auto settled = [](PyNest& self, bool may_block, nb::object then) {
        return PyReader{self.nest, may_block, then};
    };
    const auto remember = [](PyNest& self, nb::dict found, u64 moves) {
        nb::dict& known = self.known();
        if (self.moves() == moves) known.update(found);
    };
    nb::class_<PyNest>(m, "Nest")
        .def(nb::init<Context&, std::optional<u64>, bool>(), arg(), arg() = nb::none(),
             arg("rootless") = false)
        .def_rw("type", &PyNest::type)
        .def_rw("address", &PyNest::address)
        .def_rw("source", &PyNest::source, arg().none())
        .def_rw("followed", &PyNest::followed, arg().none())
        .def_prop_ro("launches", [](PyNest& self) { return self.nest->launches; })
        .def_ro("moved_by_replays", &PyNest::moved_by_replays)
        .def_prop_ro("known", &PyNest::known)
        .def_prop_ro("moves", &PyNest::moves)
        .def("remember", remember)
        .def("note", &PyNest::note)
        .def_ro("device", &PyNest::device)
        .def_prop_ro("owner", [](PyNest& self) { return self.nest->heap.owner; })
        .def_prop_ro("closed", of_nest(&Nest::closed))
        .def("close", &PyNest::close)
        .def("check_open", of_nest(&Nest::check_open))
        .def("is_settled", of_nest(&Nest::is_settled))
        .def("wait", of_nest(&Nest::wait), kWaits)
        .def("bytes_in_use", of_nest(&Nest::bytes_in_use))
        .def("settled", settled, arg("may_block") = true, arg("then") = nb::none())
        .def("queued", [](PyNest& self, Stream stream) { return Work{self.nest, stream}; })
        .def("stats", &stats, kWaits)
        .def("blocks", &blocks)
        .def("reserve", of_nest(&Nest::reserve, u64()), kWaits)
        .def("take", of_nest(&Nest::take, u64()), kWaits)
        .def("give_back",
             [](PyNest& self, u32 at, u32 slabs) { self.nest->heap.give_back(at, slabs); })
        .def("close_span", [](PyNest& self) { self.nest->heap.open_span.reset(); })
        .def("runs", [](PyNest& self) { return self.nest->heap.runs(); })
        .def("borrowed", [](PyNest& self) { return as_bytes(self.nest->borrowed()); })
        .def("borrow", &PyNest::borrow)
        .def("pin", [](PyNest& self) { return Pin{self.nest->pin()}; }, kWaits);
}

}  // namespace cunest::bindings
