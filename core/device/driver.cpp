#include "driver.hpp"

#include <dlfcn.h>

namespace cunest::core {

std::optional<Driver> Driver::load() {
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) return std::nullopt;
    Driver driver;
#define CUNEST_FIND(name, ...) driver.name = (decltype(name))dlsym(library, #name);
    CUNEST_DRIVER_CALLS(CUNEST_FIND)
#undef CUNEST_FIND
    int count = 0;
    if (driver.cuInit(0) || driver.cuDeviceGetCount(&count) || !count) return std::nullopt;
    return driver;
}

std::vector<Properties> Driver::gpus() const {
    constexpr int kMajor = 75, kMinor = 76;  // of CUdevice_attribute
    int count = 0, device = 0, major = 0, minor = 0;
    cuDeviceGetCount(&count);
    std::vector<Properties> found;
    for (int index = 0; index < count; ++index) {
        char name[256] = "";
        u64 memory = 0;
        cuDeviceGet(&device, index);
        cuDeviceGetName(name, sizeof name, device);
        cuDeviceTotalMem_v2(&memory, device);
        cuDeviceGetAttribute(&major, kMajor, device);
        cuDeviceGetAttribute(&minor, kMinor, device);
        found.push_back({true, index, name, memory, 10 * major + minor});
    }
    return found;
}

void refuse_after_fork() {
    throw Error(Error::kClosed,
                "CUDA cannot be used in a process forked after its parent used it; start processes "
                "with the 'spawn' method");
}

}  // namespace cunest::core
