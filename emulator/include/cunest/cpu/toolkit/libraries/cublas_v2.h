#pragma once

#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cunest_library.h>

cunest_library_marker(cublas)

/* Shared set-up code often makes a handle that the program never uses. These compute nothing. */
inline cublasStatus_t cublasCreate(cublasHandle_t* handle) { return *handle = 1, 0; }
inline cublasStatus_t cublasDestroy(cublasHandle_t) { return 0; }
inline cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return 0; }
inline cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t) { return 0; }
