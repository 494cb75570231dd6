// Checks each access of a module's kernel against the heap's own records.
#pragma once

#include "variables.hpp"

namespace cunest::cpu {

struct ModuleChecks {
    const std::string* file;
    Extent image;
    const Address* arena;  // the first word of the module's `cunest_context`
    Extents variables;
    SharedLayout shared;
};

// The observer for any launch whose `checks` is a `ModuleChecks`.
Observer& nest_observer();

// Where a checked kernel allocated the live block at `p`, or null.
const Site* allocated_at(Address p);

}  // namespace cunest::cpu
