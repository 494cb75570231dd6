// An exception ends its thread, and the host raises it. The other threads go on.
#pragma once

#include "../containers.cuh"

#ifndef PY_CHECKS_BOUNDS
#define PY_CHECKS_BOUNDS true
#endif

// NVIDIA's compilers inline nearly everything, and take about a second for each thousand
// instructions. So an operation that allocates in a loop is always a call. One that a user's inner
// loop may repeat is a call only in a long kernel, for which translation.py sets the macro.
#define PY_CALL __device__ __attribute__((noinline))
#ifdef PY_IS_LONG
#define PY_CALL_IF_LONG PY_CALL
#else
#define PY_IS_LONG false
#define PY_CALL_IF_LONG __device__
#endif

// `#line` makes these the Python source's.
#define PY_HERE (::cunest::python::Here{__FILE__, __LINE__})

namespace cunest::python {

using Int = long long;
using detail::u32;
using detail::u64;
using detail::u8;

struct Here {
    const char* file;
    int line;
};

// A path that is too long keeps its end, and any other text its start.
template <size_t kRoom>
__device__ void report(char (&to)[kRoom], string_view text, bool keeps_end = false) {
    const size_t count = text.size() < kRoom ? text.size() : kRoom - 1;
    const char* from = keeps_end ? text.end() - count : text.begin();
    CUNEST_ROLLED
    for (size_t i = 0; i < count; ++i) to[i] = from[i];
    to[count] = '\0';
}

// No destructor runs. A thread that has ended counts as present at every later barrier.
[[noreturn]] __device__ __attribute__((noinline)) inline void raise(Here here, const char* kind,
                                                                    string_view text) {
    {
        const heap::Unchecked unchecked;
        heap::Nest* nest = heap::launch_owner();
        heap::Mailbox* box = heap::mailbox_of(nest);
        // A GPU has no atomics on host memory, so the lock is in the nest. Whoever finds it taken
        // knows that an exception is on its way.
        if (heap::compare_swap(&nest->raising, 0u, 1u) == 0) {
            if (!heap::load_host(&box->raised)) {
                heap::Mailroom* room = cunest_context.mailroom;
                heap::Raised& record = room->raised[heap::slab_of(nest) % heap::kRaisedRecords];
                record.owner = nest->owner, record.line = here.line;
                record.thread[0] = threadIdx.x, record.thread[1] = threadIdx.y,
                record.thread[2] = threadIdx.z;
                record.block[0] = blockIdx.x, record.block[1] = blockIdx.y,
                record.block[2] = blockIdx.z;
                report(record.kind, kind), report(record.file, here.file, true),
                    report(record.text, text);
                heap::store_host(&room->ever_raised, 1u);
                __threadfence_system();  // the record is whole before the flag says so
                heap::store_host(&box->raised, 1u);
                __threadfence_system();  // and the next holder of the lock sees the flag
            }
            heap::store(&nest->raising, 0u);
        }
    }
#ifdef CUNEST_CPU
    cunest_cpu_exit_thread();
#else
    asm volatile("exit;" ::: "memory");
    __builtin_unreachable();
#endif
}

// The nest that had no memory raises OutOfMemory too, which says more.
__device__ inline void need_memory(bool found) {
    if (!found) raise({"<a kernel>", 1}, "MemoryError", "a nest has run out of memory");
}

// Each function that may call itself takes one of these. It starts at the outermost such call.
struct Stack {
#ifdef CUNEST_CPU
    static constexpr Int kMostBytes = 400 << 10;
#else
    static constexpr Int kMostBytes = 12 << 10;  // of the 16 KiB that kernels/decorator.py asks for
#endif
    Int start = 0;

    __device__ void check(Here here) {
        volatile char frame = 0;
        const Int now = Int(&frame);
        if (start == 0) start = now;
        if (start - now > kMostBytes) {
            raise(here, "RecursionError", "a thread's stack is full; use a loop and a list");
        }
    }
};

}  // namespace cunest::python
