// The program's executable: which of its variables belong to the device, and which to the host.
#pragma once

#include "../checks/traces.hpp"
#include "../executor/lifetimes.hpp"

namespace cunest::cpu::program {

struct Image : Binary {
    Image();

    // Open where a kernel may go: constants, device variables, and statics of functions.
    Shadow shadow;
    Objects host, virtual_tables;
    Extent code;
    std::vector<Extent> constants;  // the segments that are read-only and hold no code
    std::vector<bool> thrust_code;  // by offset
    Objects thrust_on_host;
    Objects device_pages;  // see program.ld
};

inline const Image& image = forever<Image>();

// An empty one unless the program is checked.
const Site* here();

// Whether this host thread is inside one of Thrust's functions, which stand in for kernels.
bool in_thrust();

// Whether `p` is in a constant of a library, such as the C++ library's virtual tables.
bool is_library_constant(Address p);

// Host code may not use device variables, and a direct access to a variable has no hook. So their
// pages are protected unless one of these lives.
struct VariablesOpen {
    VariablesOpen();
    ~VariablesOpen();
    VariablesOpen(const VariablesOpen&) = delete;
};

// `access` is as for mprotect.
void protect_variables(int access);

}  // namespace cunest::cpu::program
