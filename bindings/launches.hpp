// Modules and graphs as Python holds them, and the last step of every launch.
#pragma once

#include <array>
#include <set>

#include "core/nest/graph.hpp"
#include "nests.hpp"

namespace cunest::bindings {

using Dim3 = std::array<u32, 3>;

struct PyModule {
    std::shared_ptr<Module> module;
    nb::object heap = nb::none();  // a `PyNest`, once there is one
    bool has_variables = false, superseded = false;
};

struct PyFunction {
    Function function;
    nb::object module;
};

struct Use {
    nb::object held;
    PyNest* nest;
    Moves moves;
    // `PyNest::moves` from before the launch looked up any address in it. Null if it needs none.
    std::optional<u64> seen{};
    bool ordered = true;  // see `Nest::before_launch`
};

// Another thread moved a nest's data after a launch had looked up an address in it, and before the
// launch had locked the nest. Nothing was queued.
struct Moved : Error {
    explicit Moved(const std::vector<Use>& uses)
        : Error(kArgument, "a nest was changed while the arguments were being read") {
        for (const Use& use : uses) nests.insert(use.nest->nest);
    }
    std::set<std::shared_ptr<Nest>> nests;  // in the order of their locks
};

// `attempt` looks up addresses and submits. A second attempt holds its nests throughout.
template <class Attempt>
void retry_if_moved(const Attempt& attempt) {
    std::set<std::shared_ptr<Nest>> nests;
    try {
        return attempt();
    } catch (Moved& moved) {
        nests.swap(moved.nests);
    }
    std::vector<Hold> holds;
    without_gil([&] {
        for (const auto& nest : nests) holds.emplace_back(nest->lock);
    });
    attempt();
}

// The streams of other libraries whose arrays a launch uses.
struct Producers {
    std::vector<Stream> followed{}, held_back{};
};

inline LaunchConfig configure(Dim3 grid, Dim3 block, u32 shared, Stream stream) {
    return {{grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, shared, 0, stream};
}

// Queues the launch, or records it if this thread is recording a graph. `uses` has its owner.
void submit(PyFunction& function, Launch& launch, const std::vector<Use>& uses,
            const Producers& producers = {});

}  // namespace cunest::bindings
