// A memcpy on several threads, since one thread is several times slower than the bus.
#pragma once

#include <cstddef>

namespace cunest::transfer {

// Needs no GIL. While the helpers work for one caller, another copies on its own thread.
void copy_in_parallel(char* target, const char* source, std::size_t bytes);

}  // namespace cunest::transfer
