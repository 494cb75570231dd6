#pragma once

#include <cuda_bf16.h>
#include <cunest_library.h>

cunest_library_marker(cudnn)
