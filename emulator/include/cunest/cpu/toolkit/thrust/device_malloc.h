// Thrust's own would take the host's memory here.
#pragma once

#include <thrust/device_ptr.h>
#include <thrust/mr/device_memory_resource.h>

THRUST_NAMESPACE_BEGIN

template <class Element>
device_ptr<Element> device_malloc(size_t count) {
    cunest::cpu::ThrustResource<cudaMemoryTypeDevice> resource;
    return device_ptr<Element>(static_cast<Element*>(resource.allocate(count * sizeof(Element))));
}

inline device_ptr<void> device_malloc(size_t bytes) {
    return device_ptr<void>(device_malloc<char>(bytes).get());
}

THRUST_NAMESPACE_END
