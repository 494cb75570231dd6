// What the other calls of the runtime need of stream capture.
#pragma once

#include <functional>

#include "state.hpp"

namespace cunest::cpu::program {

// Queues the same work again, in the stream that it is given.
using Work = std::function<cudaError_t(cudaStream_t)>;

bool is_capturing(cudaStream_t stream);
// Adds a node to the graph of a stream that is being captured.
cudaError_t capture(cudaStream_t stream, Work work);
// For a call that a capture forbids. It makes the capture fail.
cudaError_t spoil_capture(cudaStream_t stream);

// These two give false unless the event belongs to a capture.
bool capture_record(cudaEvent_t event, cudaStream_t stream);
bool capture_wait(cudaStream_t stream, cudaEvent_t event);

// Defined by copies.cpp: a fill with items of 1, 2 or 4 bytes.
cudaError_t fill_items(const cudaMemsetParams& how, cudaStream_t stream);

// Where the work that a graph is running was recorded, or else the caller's place.
const Site* queued_at();

}  // namespace cunest::cpu::program
