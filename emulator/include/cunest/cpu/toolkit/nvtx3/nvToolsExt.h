/* NVTX's plain ranges and marks. As on a GPU, they do nothing unless a profiler listens. */
#pragma once

#include <stdint.h>

typedef uint64_t nvtxRangeId_t;

#define NVTX_NO_PUSH_POP_TRACKING (-2)

static inline int nvtxRangePushA(const char* name) { return NVTX_NO_PUSH_POP_TRACKING; }
static inline int nvtxRangePop(void) { return NVTX_NO_PUSH_POP_TRACKING; }
static inline nvtxRangeId_t nvtxRangeStartA(const char* name) { return 0; }
static inline void nvtxRangeEnd(nvtxRangeId_t range) {}
static inline void nvtxMarkA(const char* name) {}
static inline void nvtxNameOsThreadA(uint32_t thread, const char* name) {}

#define nvtxRangePush nvtxRangePushA
#define nvtxRangeStart nvtxRangeStartA
#define nvtxMark nvtxMarkA
#define nvtxNameOsThread nvtxNameOsThreadA
