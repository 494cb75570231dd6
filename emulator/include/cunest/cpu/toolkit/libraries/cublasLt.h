#pragma once

#include "cublas_v2.h"

typedef cunest::cpu::Opaque<struct cublasLtMatmulAlgo_t_name> cublasLtMatmulAlgo_t;

struct cublasLtMatmulHeuristicResult_t {
    cublasLtMatmulAlgo_t algo;
    size_t workspaceSize;
    int state;
    float wavesCount;
};

inline cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return *handle = 1, 0; }
inline cublasStatus_t cublasLtDestroy(cublasLtHandle_t) { return 0; }
