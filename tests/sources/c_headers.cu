// The headers that ordinary kernel files start with. NVRTC has none of its own.
#include <assert.h>
#include <cuda.h>
#include <cuda_runtime.h>
#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#include "device_launch_parameters.h"

struct Pair {
    std::uint8_t small;
    uint64_t large;
};

__global__ void count_truths(int32_t* out) {
    Pair* pair = static_cast<Pair*>(std::malloc(sizeof(Pair)));
    assert(pair != NULL);
    new (pair) Pair{UINT8_MAX, UINT64_C(1) << 63};
    Pair copy;
    std::memcpy(&copy, pair, sizeof copy);
    std::free(pair);
    const std::size_t offset = offsetof(Pair, large);
    *out = (copy.small == 255) + (copy.large - 1 == INT64_MAX) + (offset == 8) +
           (std::fabs(std::cos(M_PI) + 1) < 4 * DBL_EPSILON) + std::isnan(NAN) +
           (INFINITY > FLT_MAX) + (INT_MIN + INT_MAX == -1) + (1.0f + FLT_EPSILON > 1.0f);
}
