// Pointers into the executable that cross between the host and the device.
//
// On a GPU each side has its own virtual tables, string literals and statics. Here one executable
// has them all, and a kernel may read them. So as such a pointer crosses, it is redirected to a
// copy of the executable, its mirror, which the checks can recognise. It is restored if it returns.
#pragma once

#include "../checks/shadow.hpp"

namespace cunest::cpu::program {

enum class Side { kHost, kDevice };

// By the side that a pointer came from.
extern Extent mirrors[2];

void make_mirrors();

// For `bytes` that have just arrived on the side `to`.
void carry_over(Extent bytes, Side to);

// For memory that both sides use, where the host's pointers must go on working: only pointers to
// virtual tables are redirected.
void share_from_host(Extent bytes);
void share_from_device(Extent bytes);

Address original_of(Address p, Side from);

// The host now has the variable's device address, as from cudaGetSymbolAddress. Until then
// `&variable` is only its host-side symbol.
void expose(Address p);
bool is_exposed(const Extent& variable);

}  // namespace cunest::cpu::program
