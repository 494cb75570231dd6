#pragma once

#include <cuda_runtime.h>
#include <thrust/device_ptr.h>

THRUST_NAMESPACE_BEGIN

inline void device_free(device_ptr<void> p) { cudaFree(p.get()); }

THRUST_NAMESPACE_END
