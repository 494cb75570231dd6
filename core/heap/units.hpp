// Which parts of the arena have memory behind them. It is committed in fixed units, and stays so
// until a trim.
#pragma once

#include <vector>

#include "core/device/device.hpp"
#include "extents.hpp"

namespace cunest::core {

class Units {
public:
    // Slabs `first` up to `end` each have `slab_bytes` here, from `address` on.
    Units(Device& device, u64 address, u32 first, u32 end, u32 slab_bytes, u32 unit_bytes)
        : device_(device),
          address_(address),
          first_(first),
          unit_bytes_(unit_bytes),
          unit_slabs_(unit_bytes / slab_bytes),
          committed_((end - first) / unit_slabs_) {}

    u64 bytes() const { return bytes_; }

    // Bytes that `commit` would add.
    u64 missing(u32 first, u32 count) const {
        u64 bytes = 0;
        for (u32 u = unit_of(first); u <= unit_of(first + count - 1); ++u) {
            if (!committed_[u]) bytes += unit_bytes_;
        }
        return bytes;
    }

    bool commit(u32 first, u32 count) {
        for (u32 u = unit_of(first); u <= unit_of(first + count - 1); ++u) {
            if (committed_[u]) continue;
            if (!device_.map(address_ + u * unit_bytes_, unit_bytes_)) return false;
            committed_[u] = true;
            bytes_ += unit_bytes_;
        }
        return true;
    }

    // Gives back each unit that has none but `unused` slabs.
    void trim(const Extents& unused) {
        for (u32 u = 0; u < committed_.size(); ++u) {
            if (!committed_[u] || unused.length_from(first_ + u * unit_slabs_) < unit_slabs_)
                continue;
            device_.unmap(address_ + u * unit_bytes_, unit_bytes_);
            committed_[u] = false;
            bytes_ -= unit_bytes_;
        }
    }

private:
    u32 unit_of(u32 slab) const { return (slab - first_) / unit_slabs_; }

    Device& device_;
    const u64 address_;
    const u32 first_;
    const u64 unit_bytes_;
    const u32 unit_slabs_;
    std::vector<bool> committed_;
    u64 bytes_ = 0;
};

}  // namespace cunest::core
