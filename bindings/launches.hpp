// Modules and graphs as Python holds them, and the last step of every launch.
#pragma once

#include <array>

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
};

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
