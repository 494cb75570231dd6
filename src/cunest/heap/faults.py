"""Putting into words what a kernel recorded before it trapped."""

from __future__ import annotations

from cunest.errors import KernelError
from cunest.heap.arena import Arena

# By `FaultKind` of format.hpp.
_FAULTS = {
    1: ("double-free", "freed or reallocated {a:#x}, which was already freed"),
    2: ("invalid-free", "freed or reallocated {a:#x}, which is not the start of a block"),
    3: (
        "heap-exhausted",
        "ran out of memory in `new` of {a:,} bytes; raise the nest's limit, "
        "or use `new (cunest::nothrow)` and test for null",
    ),
    4: ("out-of-bounds", "used index {a:,} of a container of {b:,}"),
    5: ("out-of-bounds", "resized a borrowed array of {b:,} elements to {a:,}; its size is fixed"),
    6: (
        "out-of-bounds",
        "found the heap's records overwritten in the slab at {a:#x}, as a write past the end of "
        "a block would leave them; run with CUNEST_BACKEND=cpu CUNEST_CHECK=1 to find it",
    ),
}


def explain(arena: Arena, error: KernelError) -> KernelError:
    """`error` with its cause, if the heap or a container has recorded one."""
    fault = arena.mailroom.fault
    if fault.kind not in _FAULTS:
        return error
    kind, text = _FAULTS[fault.kind]
    cause = text.format(a=fault.a, b=fault.b)
    who = f"thread {tuple(fault.thread)} of block {tuple(fault.block)}"
    if arena.device.survives_faults:
        fault.kind = 0
    return KernelError(f"{kind}: {who} {cause}\n{error}", kind, error.file, error.line)
