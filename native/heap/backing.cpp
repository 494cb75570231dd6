#include "backing.hpp"

#include <sys/mman.h>

namespace cunest::heap {
namespace {

class HostBacking : public Backing {
public:
    HostBacking(u64 bytes, u64 capacity) : available_(capacity) {
        void* range = mmap(nullptr, bytes + kSlabBytes, PROT_NONE, kFlags, -1, 0);
        if (range != MAP_FAILED) base = (u64(range) + kSlabBytes - 1) & -u64(kSlabBytes);
    }

    bool commit(u64 offset, u64 bytes) override {
        if (bytes > available_ || mprotect(at(offset), bytes, PROT_READ | PROT_WRITE)) return false;
        available_ -= bytes;
        return true;
    }

    void decommit(u64 offset, u64 bytes) override {
        mmap(at(offset), bytes, PROT_NONE, kFlags | MAP_FIXED, -1, 0);
        available_ += bytes;
    }

    u64 available() override { return available_; }

private:
    static constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

    void* at(u64 offset) const { return reinterpret_cast<void*>(base + offset); }

    // The system promises more memory than it has, so the count is kept here.
    u64 available_;
};

// The driver's virtual memory calls. They come as addresses, so that cunest builds without CUDA.
class CudaBacking : public Backing {
public:
    CudaBacking(u64 bytes, const DriverCalls& driver, int device)
        : driver_(driver), location_{kLocationDevice, device} {
        const Current current(*this);
        if (call("cuMemAddressReserve", &base, bytes, kAlignment, 0ull, 0ull)) base = 0;
    }

    bool commit(u64 offset, u64 bytes) override {
        const Current current(*this);
        const Properties properties{kAllocationPinned, 0, location_, nullptr, 0};
        const Access access{location_, kReadWrite};
        u64 handle;
        if (call("cuMemCreate", &handle, bytes, &properties, 0ull)) return false;
        const bool mapped = !call("cuMemMap", base + offset, bytes, 0ull, handle, 0ull);
        call("cuMemRelease", handle);  // the mapping keeps the memory
        if (mapped && !call("cuMemSetAccess", base + offset, bytes, &access, 1ull)) return true;
        if (mapped) call("cuMemUnmap", base + offset, bytes);
        return false;
    }

    void decommit(u64 offset, u64 bytes) override {
        const Current current(*this);
        call("cuMemUnmap", base + offset, bytes);
    }

    u64 available() override {
        const Current current(*this);
        u64 free, total;
        return call("cuMemGetInfo_v2", &free, &total) ? 0 : free;
    }

private:
    static constexpr int kLocationDevice = 1, kAllocationPinned = 1, kReadWrite = 3;
    static constexpr int kRelaxedCapture = 2;
    static constexpr u64 kAlignment = 32 << 20;

    struct Location {  // CUmemLocation
        int type, id;
    };
    struct Properties {  // CUmemAllocationProp
        int type, handle_types;
        Location location;
        void* win32_metadata;
        u64 flags;
    };
    struct Access {  // CUmemAccessDesc
        Location location;
        int flags;
    };

    // Our context, in the capture mode that leaves other libraries' graph captures alone.
    struct Current {
        CudaBacking& backing;
        bool pushed;
        int mode = kRelaxedCapture;

        explicit Current(CudaBacking& b)
            : backing(b), pushed(!b.call("cuCtxPushCurrent_v2", b.driver_.at("context"))) {
            backing.call("cuThreadExchangeStreamCaptureMode", &mode);
        }
        ~Current() {
            backing.call("cuThreadExchangeStreamCaptureMode", &mode);
            void* context;
            if (pushed) backing.call("cuCtxPopCurrent_v2", &context);
        }
    };

    template <class... Args>
    int call(const char* name, Args... args) {
        return reinterpret_cast<int (*)(Args...)>(driver_.find(name)->second)(args...);
    }

    const DriverCalls driver_;
    const Location location_;
};

}  // namespace

std::unique_ptr<Backing> host_backing(u64 bytes, u64 capacity) {
    return std::make_unique<HostBacking>(bytes, capacity);
}

std::unique_ptr<Backing> cuda_backing(u64 bytes, const DriverCalls& driver, int device) {
    return std::make_unique<CudaBacking>(bytes, driver, device);
}

}  // namespace cunest::heap
