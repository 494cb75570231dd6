#pragma once

#include "cuda_fp16.h"

CUNEST_CPU_NARROW_TYPE(__nv_bfloat16, 7)

#define CUNEST_H __nv_bfloat16
#define CUNEST_H2 __nv_bfloat162
#define CUNEST_RAW2 __nv_bfloat162_raw
#define CUNEST_NAMED(before, after) before##bfloat16##after
#include "cunest_narrow_functions.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

inline __nv_bfloat162 __bfloat162bfloat162(__nv_bfloat16 a) { return {a, a}; }

#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
