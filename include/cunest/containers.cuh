// The containers of kernel code. They need the heap's declarations and no standard header.
#pragma once

#include "bag.cuh"
#include "complex.cuh"
#include "map.cuh"
#include "ndarray.cuh"
#include "optional.cuh"
#include "rows.cuh"
#include "set.cuh"
#include "span.cuh"
#include "string.cuh"
#include "tuple.cuh"
#include "variant.cuh"
#include "vector.cuh"
