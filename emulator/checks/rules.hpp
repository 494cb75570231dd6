// The rules for each access, in checked modules and in whole programs.
#pragma once

#include "shared.hpp"

namespace cunest::cpu {

// A copy may read unwritten bytes.
enum class Use { kRead, kWrite, kCopyFrom };

struct Access {
    Address p;
    std::size_t bytes;
    Use use;
    const char* call = nullptr;  // the library function that makes the access
    Word key = 0;                // tells the place in a kernel from all others, if there is no call
    bool is_atomic = false;
};

enum class Violation { kMisaligned, kOutOfBounds, kUseAfterFree, kUninitRead, kDeadLocal };

const char* kind_of(Violation violation);

// Pointers this low come from adding an index to null.
constexpr Address kNullRange = Address(1) << 32;

// Null unless this thread is running a checked kernel.
inline thread_local SharedMemory* shared_memory = nullptr;

// For any launch that has a `binary`.
Observer& checker();

// Applies every rule, to host code or to a kernel, whichever is running. It may end the kernel.
void check_access(const Access& access, std::size_t alignment = 1);
// Reports the access and gives false, unless it lies within a live `object`.
bool check_bounds(const Access& access, const Object& object);
// A checked memmove.
void* check_copy(void* to, const void* from, std::size_t bytes, const char* call);

// ---- Defined by nests.cpp for modules, and by runtime/access.cpp for programs ----

// Called by each worker before its first block.
void begin_checks(Worker& worker);
// The block that an access is meant for, in kNone if it is in no block. None if the rules do not
// apply there. Shared memory and a kernel's variables are not asked for.
std::optional<Object> find_block(const Access& access);
// It returns if the code may go on.
void report(Violation violation, const Access& access, const Object& object);
// `other` is the barrier at which the block's first thread waits. Without one, `mask` is wrong.
void report_barrier(const Site* other, unsigned mask);
// For host code's use of a live block.
void after_host_access(const Access& access);
void after_copy(Address to, Address from, std::size_t bytes);

// For modules only: where a checked kernel allocated the live block at `p`, or null.
const Site* allocated_at(Address p);

}  // namespace cunest::cpu
