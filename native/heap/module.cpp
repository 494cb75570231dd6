// cunest.heap._native
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <unistd.h>

#include "grower.hpp"

namespace nb = nanobind;
using namespace cunest::heap;

namespace {

// An open nest. Whatever fails in Python, dropping this returns the nest's slabs.
struct Lease {
    Pool& pool;
    u64 owner;  // 0 if it could not be opened, or is closed
    const pid_t process = getpid();

    Lease(Pool& from, u64 tag, u32 limit) : pool(from), owner(from.open(tag, limit)) {}
    Lease(const Lease&) = delete;
    ~Lease() { close(); }

    void close() {
        // After fork, the pool's lock may be held by a thread that is not there.
        if (owner && process == getpid()) pool.close(nest_slab_of(std::exchange(owner, 0)));
    }
};

}  // namespace

NB_MODULE(_native, m) {
    // An arena lasts as long as its process.
    nb::set_leak_warnings(false);
    using NoGil = nb::call_guard<nb::gil_scoped_release>;

    nb::class_<Pool>(m, "Pool")
        .def("__init__",
             [](Pool* self, const DriverCalls& driver, int device, u64 capacity, u64 mailroom) {
                 auto backing = driver.empty() ? host_backing(kReservedBytes, capacity)
                                               : cuda_backing(kReservedBytes, driver, device);
                 new (self) Pool(std::move(backing), reinterpret_cast<Mailroom*>(mailroom));
             })
        .def_prop_ro("base", &Pool::base)
        .def("take", &Pool::take, NoGil())
        .def("give_back", &Pool::give_back)
        .def("revoke", &Pool::revoke)
        .def("held", &Pool::held)
        .def("runs", &Pool::runs)
        .def("pages", &Pool::pages)
        .def("new_pages", &Pool::new_pages)
        .def("holder", &Pool::holder)
        .def("held_bytes", &Pool::held_bytes)
        .def("committed_bytes", &Pool::committed_bytes)
        .def("pressed", &Pool::pressed)
        .def("commit_ahead", &Pool::commit_ahead, NoGil())
        .def("trim", &Pool::trim, NoGil());

    nb::class_<Lease>(m, "Lease")
        .def(nb::init<Pool&, u64, u32>())
        .def_ro("owner", &Lease::owner)
        .def("close", &Lease::close);

    nb::class_<Grower>(m, "Grower")
        .def(nb::init<Pool&>(), nb::keep_alive<1, 2>())
        .def("wake", &Grower::wake)
        .def("wakes", &Grower::wakes)
        .def("rest", &Grower::rest)
        .def("stop", &Grower::stop, NoGil());

    // heap/format.py takes its figures from here, so that format.hpp alone sets them.
#define CONSTANT(name) m.attr(#name) = u64(name)
    CONSTANT(kGranule), CONSTANT(kSlabShift), CONSTANT(kSlabs), CONSTANT(kFirstControlSlab);
    CONSTANT(kClasses), CONSTANT(kShards), CONSTANT(kZoneShift), CONSTANT(kOwnerSlots);
    CONSTANT(kMaxPackedSlabs), CONSTANT(kLargestPacked), CONSTANT(kPacked), CONSTANT(kLarge);
    CONSTANT(kTail), CONSTANT(kMarkStart), CONSTANT(kMarkFreed);
#undef CONSTANT
    m.def("sizes", [] {
        return std::map<std::string, u64>{{"Nest", sizeof(Nest)},
                                          {"Page", sizeof(Page)},
                                          {"Slab", sizeof(Slab)},
                                          {"Mailroom", sizeof(Mailroom)}};
    });
}
