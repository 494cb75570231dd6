// Gives the core the service kernels that nests need, from a file that includes host.cuh.
#pragma once

#include "unit.cuh"

namespace cunest::program {

static const void* nest_service(const char* name) {
#define CUNEST_FIND(kernel) \
    if (!__builtin_strcmp(name, #kernel)) return reinterpret_cast<const void*>(heap::kernel<>);
    CUNEST_FIND(count_blocks)
    CUNEST_FIND(stock_slabs)
    CUNEST_FIND(drain_cursors)
#undef CUNEST_FIND
    return nullptr;
}

static const Unit nest_unit{current_device, context_on, function_on, nest_service};
static const Registration nest_registration(nest_unit);

}  // namespace cunest::program
