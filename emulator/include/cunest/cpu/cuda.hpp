// What nvcc gives every .cu file without an #include, for the CPU.
#pragma once

#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <new>

#include "atomics.hpp"
#include "entry.hpp"
#include "half.hpp"
#include "integers.hpp"
#include "language.hpp"
#include "math.hpp"
#include "textures.hpp"
#include "toolkit/cuda_runtime.h"
#include "warp.hpp"
