// How a kernel tells the host what went wrong. Pinned memory stays readable after a trap.
#pragma once

#include "context.cuh"

namespace cunest::heap {

// Only the first of the threads that fault writes the record. A GPU has no atomics on host memory,
// and its first fault ends the context, so there a flag in the module serves.
#ifdef CUNEST_CPU
CUNEST_HOT bool first_to_fault(Fault* record, FaultKind kind) {
    return compare_swap(&record->kind, u32(kNoFault), u32(kind)) == kNoFault;
}
#else
static __device__ u32 faulted;
CUNEST_HOT bool first_to_fault(Fault*, FaultKind) { return atomicExch(&faulted, 1u) == 0; }
#endif

CUNEST_COLD void record_fault(FaultKind kind, u64 a, u64 b) {
    const Unchecked unchecked;
    Fault* record = &cunest_context.mailroom->fault;
    if (!first_to_fault(record, kind)) {
        // A trap now could end the first thread before its record is out.
        CUNEST_ROLLED
        for (u32 round = 0; round < kPatience; ++round) pause(round);
        return;
    }
    *record = {
        a, b, {threadIdx.x, threadIdx.y, threadIdx.z}, {blockIdx.x, blockIdx.y, blockIdx.z}, kind};
    __threadfence_system();
}

[[noreturn]] CUNEST_HOT void fault(FaultKind kind, u64 a, u64 b = 0) {
    record_fault(kind, a, b);
    __trap();
    __builtin_unreachable();
}

// The nest's next waiting call raises OutOfMemory.
CUNEST_COLD void* record_failure(Nest* nest, u64 bytes) {
    const Group group(__activemask(), slab_of(nest));
    if (group.rank() == 0) {
        fetch_add(&nest->failed_allocations, u64(group.size()));
        store_host(&mailbox_of(nest)->failed_bytes, bytes);
        store_host(&mailbox_of(nest)->failed, 1u);
    }
    return nullptr;
}

}  // namespace cunest::heap
