/* cuRAND's device API is NVIDIA's own, so its sequences are those of a GPU. compile/cpu/headers.py
 * finds it. Here it is told which side its code runs on. */
#pragma once
#pragma GCC system_header

#include "curand.h"

#include <cuda/__cccl_config>

#define __NV_SILENCE_DEPRECATION_BEGIN
#define __NV_SILENCE_DEPRECATION_END

#ifndef __CUDACC__
#include CUNEST_CURAND_KERNEL_H
#else
#pragma push_macro("__CUDA_ARCH__")
#pragma push_macro("NV_IF_TARGET")
#pragma push_macro("NV_IF_ELSE_TARGET")
#undef __CUDA_ARCH__
#undef NV_IF_TARGET
#undef NV_IF_ELSE_TARGET
#define __CUDA_ARCH__ 900
#define NV_IF_TARGET(target, yes) CUNEST_IF_##target(yes, )
#define NV_IF_ELSE_TARGET(target, yes, no) CUNEST_IF_##target(yes, no)

/* Each side has its own copy of the tables, and may read only that one. */
#ifdef CUNEST_CPU_MODULE
#define CUNEST_IF_NV_IS_DEVICE(yes, no) { yes }
#else
#define CUNEST_IF_NV_IS_DEVICE(yes, no) if (cunest_check_on_device()) { yes } else { no }
#endif
/* These choose between PTX or an intrinsic, and plain C++ that gives the same bits. */
#define CUNEST_IF_NV_IS_HOST(yes, no) { yes }
#define CUNEST_IF_NV_PROVIDES_SM_35(yes, no) { no }
#define CUNEST_IF_NV_PROVIDES_SM_61(yes, no) { no }

/* Seeding spends nearly all its time here, on a table and on a state that checked code has just
 * written. So this one function goes unchecked. */
template <int N>
static inline __attribute__((no_sanitize("kernel-address", "undefined"), optimize("O2"))) void
__curand_matvec_inplace(unsigned* vector, unsigned* matrix);

#include CUNEST_CURAND_KERNEL_H

#pragma pop_macro("NV_IF_ELSE_TARGET")
#pragma pop_macro("NV_IF_TARGET")
#pragma pop_macro("__CUDA_ARCH__")
#endif
