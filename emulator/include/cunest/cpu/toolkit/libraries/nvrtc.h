#pragma once

#include <cunest_library.h>

cunest_library_marker(nvrtc)

typedef cunest::cpu::Opaque<struct nvrtcResult_name> nvrtcResult;
typedef cunest::cpu::Opaque<struct nvrtcProgram_name> nvrtcProgram;
