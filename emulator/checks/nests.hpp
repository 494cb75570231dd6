// Checks each access of a module's kernel against the heap's own records.
#pragma once

#include "cunest/heap/format.hpp"
#include "variables.hpp"

namespace cunest::cpu {

// backends/cpu/native.py mirrors it.
struct ModuleChecks {
    Word serial;
    Extent image;
    const heap::Context* context;
    Extents variables;
    SharedLayout shared;
};

// The observer for any launch whose `checks` is a `ModuleChecks`.
Observer& nest_observer();

}  // namespace cunest::cpu
