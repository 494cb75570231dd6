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

template <class Method>
auto waiting(Method method) {
    return [=](PyNest& self) {
        decltype(method(*self.nest)) result;
        without_gil([&] { result = method(*self.nest); });
        return result;
    };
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

    nb::class_<PyNest>(m, "Nest")
        .def(nb::init<Context&, std::optional<u64>, bool>(), nb::arg(),
             nb::arg("limit") = nb::none(), nb::arg("rootless") = false)
        .def_rw("type", &PyNest::type)
        .def_rw("address", &PyNest::address)
        .def_ro("known", &PyNest::known)
        .def_prop_ro(
            "device", [](PyNest& self) { return &self.nest->context; }, nb::rv_policy::reference)
        .def_prop_ro("owner", [](PyNest& self) { return self.nest->heap.owner; })
        .def_prop_ro("closed", [](PyNest& self) { return self.nest->closed(); })
        .def("close", &PyNest::close)
        .def("check_open", [](PyNest& self) { self.nest->check_open(); })
        .def("is_settled", [](PyNest& self) { return self.nest->is_settled(); })
        .def("bytes_in_use", [](PyNest& self) { return self.nest->bytes_in_use(); })
        .def(
            "settled", [](PyNest& self, bool may_block) { return PyReader{self.nest, may_block}; },
            nb::arg("may_block") = true)
        .def("queued", [](PyNest& self, Stream stream) { return Work{self.nest, stream}; })
        .def("stats", waiting([](Nest& nest) {
                 const Totals live = nest.context.arena.totals(nest.heap.owner);
                 return std::vector{live.blocks, live.bytes, nest.heap.reserved_bytes(),
                                    nest.heap.failed_allocations()};
             }))
        .def("blocks",
             [](PyNest& self) {
                 return as_bytes(
                     waiting([](Nest& n) { return n.context.arena.blocks(n.heap.owner); })(self));
             })
        .def("reserve",
             [](PyNest& self, u64 bytes) { without_gil([&] { self.nest->reserve(bytes); }); })
        .def("take",
             [](PyNest& self, u64 slabs) {
                 return waiting([=](Nest& nest) { return nest.take(slabs); })(self);
             })
        .def("give_back",
             [](PyNest& self, u32 first, u32 slabs) { self.nest->heap.give_back(first, slabs); })
        .def("close_span", [](PyNest& self) { self.nest->heap.open_span.reset(); })
        .def("runs",
             [](PyNest& self) { return self.nest->context.arena.pool.runs(self.nest->heap.slab); })
        .def("borrowed", [](PyNest& self) { return as_bytes(self.nest->borrowed()); })
        .def("borrow",
             [](PyNest& self, u64 address, u64 bytes, nb::object lender) {
                 self.nest->borrow({address, bytes}, keep(std::move(lender)));
             })
        .def("pin", waiting([](Nest& nest) { return Pin{nest.pin()}; }));
}

}  // namespace cunest::bindings
