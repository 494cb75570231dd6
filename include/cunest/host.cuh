// Deep copies between a C++ program's own structs and a device: `to_device`, `zeros` and `nest`.
#pragma once

#ifndef __CUDACC__
#error "cunest/host.cuh is for .cu files"
#endif

#include "program.cuh"

// The nests come second: their containers allocate.
#include "host/nest.cuh"

#if defined(CUNEST_PROGRAM) && !defined(CUNEST_CPU)
#include "program/services.cuh"
#endif
