/* Many programs include the driver's header and call only the runtime. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#define CUDA_VERSION 13000
