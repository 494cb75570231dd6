#include "staging.hpp"

#include <algorithm>

#include "core/nvtx.hpp"

namespace cunest::core {

constexpr u64 kBetweenChecks = 256 << 20;  // bytes, for an interrupt

Buffer::Buffer(Device& device, BufferPool& pool) : device_(device), pool_(pool) {
    std::unique_lock lock(pool.mutex);
    const bool may_pin = pool.pinned < pool.most;
    const bool reuses = !pool.unused.empty() && (!may_pin || device.done(pool.unused[0].second));
    if (reuses) {
        std::tie(data_, event_) = std::move(pool.unused.front());
        pool.unused.pop_front();
    }
    pool.pinned += !reuses && may_pin;
    lock.unlock();
    try {
        device.wait(event_);
        event_ = nullptr;
        if (!reuses && !may_pin) unpinned_.reset(data_ = new char[pool.bytes]);
        if (!data_) data_ = device.allocate_pinned(pool.bytes);
    } catch (...) {
        lock.lock();
        if (reuses) pool.unused.emplace_back(data_, event_);
        pool.pinned -= !reuses && may_pin;
        throw;
    }
}

Buffer::~Buffer() {
    if (unfenced_) device_.drain(*unfenced_);  // only a failing call leaves copies so
    if (unpinned_) return;
    const std::lock_guard lock(pool_.mutex);
    pool_.unused.emplace(event_ ? pool_.unused.end() : pool_.unused.begin(), data_, event_);
}

void Staging::send(u64 target, const void* source, u64 bytes, Stream stream) {
    const NvtxRange range("copy to device", bytes);
    BufferPool& pool = bytes <= kWindowBytes ? windows : bulk;
    for (u64 done = 0; done < bytes; done += pool.bytes) {
        const u64 piece = std::min(pool.bytes, bytes - done);
        if (done && done % kBetweenChecks == 0) Interruptible::check();
        Buffer buffer(device_, pool);
        host_copy_.copy(buffer.data(), static_cast<const char*>(source) + done, piece);
        buffer.send(target + done, 0, piece, stream);
        buffer.fence();
    }
}

// The next two pieces travel while the host copies one.
void Staging::receive(void* target, u64 source, u64 bytes, Stream stream) {
    const NvtxRange range("copy to host", bytes);
    BufferPool& pool = bytes <= kWindowBytes ? windows : bulk;
    // A small piece lets the host start early, which counts for an array of only a few buffers.
    const u64 piece = std::clamp<u64>(bytes / 4, kWindowBytes, pool.bytes);
    if (bytes && bytes <= kWindowBytes) {
        Buffer only(device_, pool);
        only.fetch(0, source, bytes, stream);
        only.wait();
        return host_copy_.copy(static_cast<char*>(target), only.data(), bytes);
    }
    std::deque<Buffer> in_flight;
    for (u64 asked = 0, done = 0; done < bytes; done += piece) {
        if (done && done % kBetweenChecks == 0) Interruptible::check();
        for (; asked < bytes && in_flight.size() < 3; asked += piece) {
            Buffer& buffer = in_flight.emplace_back(device_, pool);
            buffer.fetch(0, source + asked, std::min(piece, bytes - asked), stream);
            buffer.fence();
        }
        in_flight.front().wait();
        host_copy_.copy(static_cast<char*>(target) + done, in_flight.front().data(),
                        std::min(piece, bytes - done));
        in_flight.pop_front();
    }
}

}  // namespace cunest::core
