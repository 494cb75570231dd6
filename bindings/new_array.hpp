// New NumPy arrays, of which a download may make millions, or a few of gigabytes.
#pragma once

#include <sys/mman.h>

#include <map>

#include "python.hpp"

namespace cunest::bindings {

// What Python's own allocator serves, several times faster than the `malloc` that NumPy calls.
constexpr u64 kSmallArrayBytes = 512;
// Where the system's faults on new pages cost more than the copy from the device.
constexpr u64 kLargeArrayBytes = 1 << 20;

// The memory of large arrays. Some of what is freed is kept, so that a loop of downloads writes to
// pages that it already has. The system may take those back if it runs short. It needs the GIL.
class LargeBlocks {
public:
    static LargeBlocks& get() {
        static LargeBlocks& only = *new LargeBlocks;
        return only;
    }

    void* take(u64 bytes) {
        bytes = round_up(bytes, 64 << 10);
        const auto kept = kept_.lower_bound(bytes);
        if (kept != kept_.end() && kept->first <= bytes + bytes / 4) {
            const auto [size, block] = *kept;
            live_[block] = size, kept_bytes_ -= size;
            return kept_.erase(kept), block;
        }
        trim();  // they are of sizes that are no longer asked for
        void* block =
            mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED) return nullptr;
        madvise(block, bytes, MADV_HUGEPAGE);
        return live_[block] = bytes, block;
    }

    // 0 for memory that is not from here.
    u64 size_of(void* block) const {
        const auto found = u64(block) % 4096 ? live_.end() : live_.find(block);
        return found == live_.end() ? 0 : found->second;
    }

    void give_back(void* block) {
        static const u64 most =
            std::min<u64>(2ull << 30, sysconf(_SC_PHYS_PAGES) / 16 * getpagesize());
        const u64 bytes = live_.extract(block).mapped();
        if (kept_bytes_ + bytes > most) return void(munmap(block, bytes));
        madvise(block, bytes, MADV_FREE);
        kept_.emplace(bytes, block), kept_bytes_ += bytes;
    }

    void trim() {
        for (const auto& [bytes, block] : std::exchange(kept_, {})) munmap(block, bytes);
        kept_bytes_ = 0;
    }

private:
    std::map<void*, u64> live_;
    std::multimap<u64, void*> kept_;
    u64 kept_bytes_ = 0;
};

inline void free_array_data(void*, void* data, size_t) {
    LargeBlocks::get().size_of(data) ? LargeBlocks::get().give_back(data) : PyMem_Free(data);
}

inline void* resize_array_data(void*, void* data, size_t bytes) {
    const u64 had = LargeBlocks::get().size_of(data);
    void* moved = had ? PyMem_Malloc(bytes) : PyMem_Realloc(data, bytes);
    if (had && moved)
        std::memcpy(moved, data, std::min<u64>(had, bytes)), free_array_data(nullptr, data, 0);
    return moved;
}

// A NumPy memory handler for both kinds. NumPy frees and resizes arrays with the GIL held.
inline PyObject* array_handler() {
    static PyDataMem_Handler handler{
        "cunest_arrays",
        1,
        {nullptr, [](void*, size_t bytes) { return PyMem_Malloc(bytes); },
         [](void*, size_t count, size_t size) { return PyMem_Calloc(count, size); },
         resize_array_data, free_array_data}};
    static PyObject* capsule = own(PyCapsule_New(&handler, "mem_handler", nullptr)).release().ptr();
    return capsule;
}

// A C-contiguous array of `bytes` in all, which owns its unwritten data.
inline nb::object new_array(PyArray_Descr* dtype, int axes, const npy_intp* shape, u64 bytes) {
    PyObject* handler = array_handler();
    void* data = bytes && bytes <= kSmallArrayBytes ? PyMem_Malloc(bytes) : nullptr;
    if (bytes >= kLargeArrayBytes) data = LargeBlocks::get().take(bytes);
    Py_INCREF(dtype);
    PyObject* array = PyArray_NewFromDescr(&PyArray_Type, dtype, axes, shape, nullptr, data,
                                           data ? NPY_ARRAY_CARRAY : 0, nullptr);
    if (!array) {
        free_array_data(nullptr, data, bytes);
    } else if (data) {
        reinterpret_cast<PyArrayObject_fields*>(array)->mem_handler = Py_NewRef(handler);
        PyArray_ENABLEFLAGS(reinterpret_cast<PyArrayObject*>(array), NPY_ARRAY_OWNDATA);
    }
    return own(array);
}

}  // namespace cunest::bindings
