// Stands in for a profiler: NVTX loads it by NVTX_INJECTION64_PATH, and it prints each range.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <atomic>
#include <cstdio>
#include <cstring>

namespace {

nvtxDomainHandle_t create(const char* name) {
    return reinterpret_cast<nvtxDomainHandle_t>(strdup(name));
}

nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* event) {
    static std::atomic<unsigned long> count;
    const unsigned long id = ++count, bytes = event->payloadType ? event->payload.ullValue : 0;
    dprintf(1, "start\t%lu\t%s\t%s\t%lu\n", id, reinterpret_cast<char*>(domain),
            event->message.ascii, bytes);
    return id;
}

void end(nvtxDomainHandle_t, nvtxRangeId_t id) { dprintf(1, "end\t%lu\n", id); }

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t table_of) {
    const auto* callbacks =
        static_cast<const NvtxExportTableCallbacks*>(table_of(NVTX_ETID_CALLBACKS));
    NvtxFunctionTable table;
    unsigned size;
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
    *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create);
    *table[NVTX_CBID_CORE2_DomainRangeStartEx] = reinterpret_cast<NvtxFunctionPointer>(start);
    *table[NVTX_CBID_CORE2_DomainRangeEnd] = reinterpret_cast<NvtxFunctionPointer>(end);
    return 1;
}
