// What every kernel source starts with: the heap behind malloc and new, and the containers.
#pragma once

#ifdef CUNEST_CPU
#include <cunest/cpu/device.hpp>
#endif

#include "heap/entry_points.cuh"

// The containers come second: they allocate.
#include "containers.cuh"
