#pragma once
#pragma GCC system_header

#include "curand_kernel.h"
#include CUNEST_CURAND_MTGP32DC_P_11213_H
