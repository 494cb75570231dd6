// Python's semantics over cunest's containers. The C++ of each Python kernel includes this.
#pragma once

#include "python/dicts.cuh"
#include "python/format.cuh"
#include "python/lists.cuh"
#include "python/numbers.cuh"
#include "python/threads.cuh"

namespace py = cunest::python;
