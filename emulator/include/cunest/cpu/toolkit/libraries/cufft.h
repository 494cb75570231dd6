#pragma once

#include <cuComplex.h>
#include <cunest_library.h>

cunest_library_marker(cufft)

typedef int cufftHandle;
typedef float cufftReal;
typedef double cufftDoubleReal;
typedef cuComplex cufftComplex;
typedef cuDoubleComplex cufftDoubleComplex;
typedef cunest::cpu::Opaque<struct cufftResult_t_name> cufftResult, cufftResult_t;
typedef cunest::cpu::Opaque<struct cufftType_t_name> cufftType, cufftType_t;

#define CUFFT_FORWARD -1
#define CUFFT_INVERSE 1
