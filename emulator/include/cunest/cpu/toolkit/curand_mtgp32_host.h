#pragma once
#pragma GCC system_header

#include "curand_kernel.h"
#include CUNEST_CURAND_MTGP32_HOST_H
