/* NVIDIA's own header. The functions that it declares are those of the host's library. */
#pragma once
#pragma GCC system_header

#if !defined(CUNEST_CURAND_H) || !__has_include(<nv/target>)
#include <cunest-missing/curand>
#endif

#include "cunest_library.h"
#include CUNEST_CURAND_H
