// Copies between ordinary host memory and a device, through pinned buffers that are reused.
#pragma once

#include <deque>

#include "device.hpp"
#include "parallel_copy.hpp"

namespace cunest::core {

// A window is a buffer for the longest packed span. The table entries of its slabs follow its data.
constexpr u64 kWindowBytes = heap::slab_offset(heap::kMaxPackedSlabs);

// Buffers of one size, of which only `most` are pinned.
struct BufferPool {
    const u64 bytes;
    u32 most, pinned = 0;
    std::mutex mutex{};
    std::deque<std::pair<char*, EventPtr>> unused{};  // those with no copy in flight come first
};

// One of a pool's buffers, which goes back when this ends. With all pinned ones taken, it is
// ordinary memory.
class Buffer {
public:
    Buffer(Device& device, BufferPool& pool);
    Buffer(const Buffer&) = delete;
    ~Buffer();

    char* data() const { return data_; }
    // Queue a copy from or to `offset`. All of one buffer's go in the same stream.
    void send(u64 target, u64 offset, u64 bytes, Stream stream) {
        unfenced_ = stream;
        device_.copy(Copy::kToDevice, target, u64(data_) + offset, bytes, stream);
    }

    void fetch(u64 offset, u64 source, u64 bytes, Stream stream) {
        unfenced_ = stream;
        device_.copy(Copy::kToHost, u64(data_) + offset, source, bytes, stream);
    }

    // Marks the end of the copies, so that a wait for them need not wait for later work.
    void fence() {
        if (unpinned_) return wait();  // it is freed, and not kept until its event
        if (unfenced_) event_ = device_.record(*unfenced_);
        unfenced_.reset();
    }

    void wait() {
        unfenced_ ? device_.synchronize(*unfenced_) : device_.wait(event_);
        unfenced_.reset();
        event_ = nullptr;
    }

private:
    Device& device_;
    BufferPool& pool_;
    char* data_ = nullptr;
    std::unique_ptr<char[]> unpinned_;
    std::optional<Stream> unfenced_;
    EventPtr event_;
};

class Staging {
public:
    Staging(Device& device, ParallelCopy& host_copy) : device_(device), host_copy_(host_copy) {}

    // `source` may be changed as soon as this returns.
    void send(u64 target, const void* source, u64 bytes, Stream stream);
    void receive(void* target, u64 source, u64 bytes, Stream stream);

    ParallelCopy& host_copy() const { return host_copy_; }

    BufferPool windows{kWindowBytes + heap::kMaxPackedSlabs * sizeof(heap::Slab), 128};
    BufferPool bulk{8 << 20, 6};

private:
    Device& device_;
    ParallelCopy& host_copy_;
};

}  // namespace cunest::core
