// Copies a C++ value into a nest.
#pragma once

#include "core/nest/nest.hpp"
#include "walks.hpp"

namespace cunest::core {

// These give the root's address, once all is on the device. The nest is new.
u64 upload(Nest& nest, const program::Items& root, const program::CpuRuntime* on_cpu);
u64 upload_zeros(Nest& nest, const program::Items& root);

}  // namespace cunest::core
