// Device bytes to new Python objects.
#pragma once

#include "core/copy/reader.hpp"
#include "plan.hpp"

namespace cunest::bindings {

// The value of the plan's type at `address`. `owner` is the struct around it.
//
// When an error passes, `trail` gets the way back from the bad value: names and indices, then
// `(object, root)` if the way ends at a queued object, which the unfinished `root` leads to.
nb::object unpack(const Plan& plan, Reader& reader, u64 address, nb::bytes owner, nb::list trail);

}  // namespace cunest::bindings
