// The program's executable: which of its variables belong to the device, and which to the host.
#pragma once

#include "../checks/traces.hpp"
#include "../checks/variables.hpp"

namespace cunest::cpu::program {

struct Image {
    // Open where a kernel may go: constants, device variables, and statics of functions.
    Zone zone;
    Extents device_variables, managed_variables, host_variables, virtual_tables;
    SharedLayout shared{};
    Extent code;
    Extents constants;  // the segments that are read-only and hold no code
};

extern Image image;

// Reads the table that cunest/check/layout.py wrote.
void load_image();

inline const Site* here() { return site_here(image.zone); }

// Whether this host thread is inside one of Thrust's functions, which stand in for kernels.
bool in_thrust();

// Whether `p` is in a constant of a library, such as the C++ library's virtual tables.
bool is_library_constant(Address p);

// The host sees only stand-ins for device variables, so their pages are closed unless one of these
// lives. Compilers leave direct accesses to a variable without hooks, so nothing else would see
// them.
struct VariablesOpen {
    VariablesOpen();
    ~VariablesOpen();
    VariablesOpen(const VariablesOpen&) = delete;
};

// For the signal handler: lets the host's access go on if `p` is in a closed page.
bool admit_host(Address p);

}  // namespace cunest::cpu::program
