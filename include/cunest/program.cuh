// The start of every .cu file of a program that is built with cunest: `cunest config --cflags` and
// the CMake target have the compiler read it first. Kernels then allocate from cunest's heap.
//
// The program's -D macros are in force here, so no header has a name such as N.
#pragma once

// A module's source has the heap already, and its host code never runs.
#if defined(__CUDACC__) && !defined(CUNEST_ENTRY_POINTS)

#if __cplusplus < 201703L
#error "cunest needs C++17 or later: pass -std=c++17"
#endif
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "cunest needs compute capability 7.0 or later: pass -arch=native"
#endif

#define CUNEST_PROGRAM

#ifdef CUNEST_CPU
#include <cunest/cpu/device.hpp>
#endif

#include "heap/entry_points.cuh"

// On the CPU, cpu/program_heap.cpp has these for all of a program's files.
#ifndef CUNEST_CPU
#include "program/unit.cuh"
#include "program/wrappers.hpp"
#endif

#endif
