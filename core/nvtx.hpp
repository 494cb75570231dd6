// Ranges for a profiler such as Nsight Systems, in the NVTX domain "cunest".
#pragma once

#include <cstdint>
#include <string>

namespace cunest::core {

// Lasts as long as this object. Ranges may overlap, and may end in another thread. With no profiler
// attached, one costs a call and a test.
class NvtxRange {
public:
    explicit NvtxRange(const char* name, uint64_t bytes = 0);
    // Named "`verb` kernel", for the kernel with that mangled symbol.
    NvtxRange(const char* verb, const std::string& symbol);
    NvtxRange(const NvtxRange&) = delete;
    ~NvtxRange();

private:
    uint64_t id_ = 0;
};

}  // namespace cunest::core
