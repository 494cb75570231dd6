// The start of every .cu file of a program that has cunest's heap, on the CPU.
#pragma once

#include "program.hpp"

// These come second: they need CUDA's language.
#include <cunest/program.cuh>

// Precompiled with the rest, so that the translation of the file's own text leaves them alone.
#include <cunest/containers.cuh>
