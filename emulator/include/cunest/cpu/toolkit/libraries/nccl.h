#pragma once

#include <cuda_bf16.h>
#include <cunest_library.h>

cunest_library_marker(nccl)

typedef struct {
    char internal[128];
} ncclUniqueId;
