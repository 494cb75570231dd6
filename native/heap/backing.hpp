// A reserved range of addresses, and the real memory behind parts of it.
#pragma once

#include <cunest/heap/format.hpp>
#include <map>
#include <memory>
#include <string>

namespace cunest::heap {

// Any thread may call these, one at a time.
class Backing {
public:
    virtual ~Backing() = default;

    // False if there is no memory for it.
    virtual bool commit(u64 offset, u64 bytes) = 0;
    // For a range just as it was committed.
    virtual void decommit(u64 offset, u64 bytes) = 0;
    // Bytes that could still be committed.
    virtual u64 available() = 0;

    u64 base = 0;  // aligned to a slab at least; 0 if the range could not be reserved
};

using DriverCalls = std::map<std::string, u64>;

std::unique_ptr<Backing> host_backing(u64 bytes, u64 capacity);
std::unique_ptr<Backing> cuda_backing(u64 bytes, const DriverCalls& driver, int device);

}  // namespace cunest::heap
