// A device that passes each call on to another. Test devices override what they change.
#pragma once

#include "core/device/device.hpp"

namespace cunest::test {

using namespace core;

class ForwardingDevice : public Device {
public:
    explicit ForwardingDevice(std::unique_ptr<Device> device) : inner(std::move(device)) {
        static_cast<Properties&>(*this) = *inner;
    }

    u64 reserve(u64 bytes) override { return inner->reserve(bytes); }
    bool map(u64 address, u64 bytes) override { return inner->map(address, bytes); }
    void unmap(u64 address, u64 bytes) override { inner->unmap(address, bytes); }
    u64 available() override { return inner->available(); }
    char* allocate_pinned(u64 bytes) override { return inner->allocate_pinned(bytes); }
    bool is_capturing(Stream stream) override { return inner->is_capturing(stream); }
    void enlarge_stacks(u64 bytes) override { inner->enlarge_stacks(bytes); }
    EventPtr create_event() override { return inner->create_event(); }
    void record_event(Event& event, Stream stream) override { inner->record_event(event, stream); }
    bool record_everywhere(Event& event, bool may_wait) override {
        return inner->record_everywhere(event, may_wait);
    }
    bool query(Event& event) override { return inner->query(event); }
    void stream_wait(Stream stream, Event& event) override { inner->stream_wait(stream, event); }
    void synchronize(Stream stream) override { inner->synchronize(stream); }
    void copy(Copy way, u64 to, u64 from, u64 bytes, Stream stream) override {
        inner->copy(way, to, from, bytes, stream);
    }
    void zero(u64 to, u64 bytes, Stream stream) override { inner->zero(to, bytes, stream); }
    void store(u64 to, u32 word, Stream stream) override { inner->store(to, word, stream); }
    int device_of(u64 address) override { return inner->device_of(address); }
    void* load(const std::string& image) override { return inner->load(image); }
    void unload(void* module) override { inner->unload(module); }
    std::optional<Kernel> kernel(void* module, const std::string& symbol) override {
        return inner->kernel(module, symbol);
    }
    std::optional<Variable> variable(void* module, const std::string& symbol) override {
        return inner->variable(module, symbol);
    }
    u64 resident_blocks(Kernel& kernel, u32 threads, u32 shared) override {
        return inner->resident_blocks(kernel, threads, shared);
    }
    void read_environment() override { inner->read_environment(); }
    void launch(Kernel& kernel, const LaunchConfig& config) override {
        inner->launch(kernel, config);
    }
    void use_fault_record(heap::Fault* record) override { inner->use_fault_record(record); }

    const std::unique_ptr<Device> inner;
};

}  // namespace cunest::test
