// The containers of kernel code. They need the heap's declarations and no standard header.
#pragma once

#include "bag.cuh"
#include "ndarray.cuh"
#include "rows.cuh"
#include "span.cuh"
#include "string.cuh"
#include "vector.cuh"
