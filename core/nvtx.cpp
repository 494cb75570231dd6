#include "nvtx.hpp"

#ifdef CUNEST_HAS_NVTX

#include <nvtx3/nvToolsExt.h>

#include "error.hpp"

namespace cunest::core {
namespace {

// Null unless a profiler is attached.
nvtxDomainHandle_t domain() {
    static const nvtxDomainHandle_t handle = nvtxDomainCreateA("cunest");
    return handle;
}

nvtxRangeId_t start(const char* name, uint64_t bytes) {
    nvtxEventAttributes_t event{};
    event.version = NVTX_VERSION, event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
    event.messageType = NVTX_MESSAGE_TYPE_ASCII, event.message.ascii = name;
    if (bytes) event.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64, event.payload.ullValue = bytes;
    return nvtxDomainRangeStartEx(domain(), &event);
}

}  // namespace

NvtxRange::NvtxRange(const char* name, uint64_t bytes) {
    if (domain()) id_ = start(name, bytes);
}

NvtxRange::NvtxRange(const char* verb, const std::string& symbol) {
    if (domain())
        id_ = start((symbol.empty() ? verb : verb + (" " + demangled(symbol))).c_str(), 0);
}

NvtxRange::~NvtxRange() {
    if (domain()) nvtxDomainRangeEnd(domain(), id_);
}

}  // namespace cunest::core

#else  // built with neither the nvidia-nvtx package nor a CUDA toolkit

cunest::core::NvtxRange::NvtxRange(const char*, uint64_t) {}
cunest::core::NvtxRange::NvtxRange(const char*, const std::string&) {}
cunest::core::NvtxRange::~NvtxRange() = default;

#endif
