"""Says what happened in a finding, and what usually fixes it."""

import signal
from collections.abc import Mapping
from typing import Any

from cunest.check.findings import Finding

NEST_CURE = "cunest::to_device, of <cunest/host.cuh>,"
_HEAP_CURE = "Or build the program with `cunest run` or `cunest build`:"
_DIRECTIONS = ("HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default")
_SPACES = {
    "device": "device block",
    "heap": "block of the device heap",
    "managed": "managed block",
    "pinned": "pinned block",
    "host": "host buffer",
    "shared": "shared variable",
    "dynamic": "dynamic shared memory",
    "variable": "device variable",
    "local": "local variable",
}
_RELEASERS = {
    "device": "cudaFree in host code",
    "managed": "cudaFree in host code",
    "pinned": "cudaFreeHost",
    "heap": "free or delete in a kernel",
}

# For each cause: what happened, and the usual fix.
_TEXTS = {
    "device-memory": (
        "{who} {access} device memory, {where}",
        "Copy the data with cudaMemcpy. For a struct that holds pointers, fill in a host copy of "
        "the struct and upload that; to read its pointers, download it first.",
    ),
    "device-variable": (
        "host code used {object} directly",
        "Read it with cudaMemcpyFromSymbol and write it with cudaMemcpyToSymbol.",
    ),
    "device-object": (
        "host code made a virtual call on an object that a kernel built",
        "Its virtual table is the device's. Copy the data out, and build a host object from it.",
    ),
    "host-memory": (
        "{who} {access} host memory, {where}",
        "Copy what the pointer leads to into a block from cudaMalloc, and give the kernel that "
        "pointer. Copying a struct or a table does not copy what its pointers lead to. "
        f"{NEST_CURE} copies all of it in one call.",
    ),
    "host-object": (
        "{who} made a virtual call on an object that the host built",
        "Its virtual table is the host's. Construct the object in a kernel, with new.",
    ),
    "host-literal": (
        "{who} read a string literal or a constant of the host's",
        "Copy the text into a block from cudaMalloc, or hold it in an array within the struct.",
    ),
    "device-literal": (
        "{who} read a string literal or a constant of the device's",
        "Have the kernel copy the text into a block from cudaMalloc, and download that.",
    ),
    "symbol-argument": (
        "{who} used an address that host code took of {object}",
        "Name the variable in the kernel, or pass the address from cudaGetSymbolAddress.",
    ),
    "null": (
        "{who} used a null pointer",
        "Allocate the memory first, and see that the new pointer reaches this code.",
    ),
    "heap-full": (
        "{allocator} of {size} gave null, with {in_use} of the device heap's {limit} in use, and "
        "{who} used the result",
        "Call cudaDeviceSetLimit(cudaLimitMallocHeapSize, bytes) before the first launch, free "
        f"blocks sooner, and test the result for null. {_HEAP_CURE} its heap grows as needed.",
    ),
    "outside": (
        "{who} {access} {where}",
        "Compare the index or the length with the size. Sizes count bytes, not elements, and a "
        "grid that was rounded up needs a test such as `if (i < n)`.",
    ),
    "local": (
        "{who} {verb} outside a local variable",
        "Compare the index with the length of the array.",
    ),
    "wild": (
        "{who} {access} {address:#x}, which is in no allocation",
        "See that the pointer was set, and that the index is in range.",
    ),
    "freed": (
        "{who} {access} freed memory, {where}",
        "Keep the block until its last use. A destructor may free it at the end of a scope.",
    ),
    "twice": (
        "{call} was given {object} that was already freed",
        "Free each block once. A copy of an object that owns a block, such as a kernel argument "
        "passed by value, runs the destructor too.",
    ),
    "wrong-call": (
        "{call} in {side} was given {object} from {allocator}",
        "Free this block with {releaser}.",
    ),
    "array-region": (
        "{call} passes the edge of a CUDA array: {reason}",
        "Offsets and widths are in bytes, but in elements for an array in cudaMemcpy3D.",
    ),
    "dead-texture": (
        "a kernel fetched from a texture object that was destroyed",
        "Call cudaDestroyTextureObject after the last launch that uses the texture.",
    ),
    "no-texture": (
        "a kernel fetched from a texture object that was never created",
        "Test what cudaCreateTextureObject returned.",
    ),
    "interior": (
        "{call} was given a pointer that is {where}",
        "Free the pointer that the allocation returned. Use delete[] for what came from new[].",
    ),
    "not-allocated": (
        "{call} in {side} was given {address:#x}, which CUDA did not allocate",
        "Free memory with the call that matches its allocation. Stack, shared and global "
        "variables are not freed.",
    ),
    "heap": (
        "the {end} of {call} is in the device heap, which host code cannot reach",
        "Have a kernel copy the data to or from a block from cudaMalloc in host code. "
        f"{_HEAP_CURE} the host can copy and free the blocks of its heap.",
    ),
    "device-as-host": (
        "the {end} of {call} is device memory, but the direction is {direction}",
        "The destination comes first. Correct the direction, or use cudaMemcpyDefault.",
    ),
    "host-as-device": (
        "the {end} of {call} is host memory, where device memory is expected",
        "The destination comes first. Pass the pointer that cudaMalloc gave, not its address, and "
        "check the direction.",
    ),
    "no-direction": (
        "{call} was given {direction} as its direction",
        "The size comes before the direction.",
    ),
    "stand-in": (
        "the {end} of {call} is the host's stand-in for {object}",
        "Use cudaMemcpyToSymbol or cudaMemcpyFromSymbol, or the address from cudaGetSymbolAddress.",
    ),
    "not-a-symbol": (
        "the symbol given to {call} is not a __device__ or __constant__ variable",
        "Pass the variable itself: not its address, its name in quotes, or a cudaMalloc pointer.",
    ),
    "pitch": (
        "{call} was given rows of {bytes} with a pitch of {pitch}",
        "A pitch counts bytes, and is at least the width of a row.",
    ),
    "unwritten": (
        "{who} read {bytes} that nothing has written, {where}",
        "New memory is not zeroed. Fill it with cudaMemset, a copy or a store first.",
    ),
    "misaligned": (
        "{who} {access} {address:#x}, which is no multiple of their size",
        "Round each offset within a buffer up to the alignment of the type that is stored there.",
    ),
    "dead-local": (
        "{who} {access} a local variable of a function that has returned",
        "Have the caller own the variable, or allocate it with malloc or new.",
    ),
    "host-function": (
        "{who} called a function whose address host code took",
        "Take the address in device code, as in `__device__ F pointer = function;`, and fetch it "
        "with cudaMemcpyFromSymbol. Or pass a functor to a template.",
    ),
    "race": (
        "{who} {verb} the bytes {where}, which {other_thread} {other_verb}, and nothing orders the "
        "two",
        "{order}",
    ),
    "host-early": (
        "{who} {verb} the bytes {where}, which {other} may still be {other_verbing}",
        "Launches and asynchronous copies return at once. Wait first, with cudaStreamSynchronize, "
        "cudaEventSynchronize or cudaDeviceSynchronize.",
    ),
    "stream-early": (
        "{who} {verb} the bytes {where}, which {other} in another stream may still be "
        "{other_verbing}",
        "Put both in one stream, or record an event after the first and give it to "
        "cudaStreamWaitEvent. A non-blocking stream does not wait for the default stream.",
    ),
    "other-barrier": (
        "threads of one block of {who} waited at different barriers",
        "Move the barrier out of the branch, so that all the block's threads reach the same one.",
    ),
    "mask": (
        "{who} gave a warp operation the mask {mask:#010x}, which leaves out the calling lane",
        "Name every lane that makes the call. Get the mask from __ballot_sync before the branch.",
    ),
    "not-cooperative": (
        "{who} synchronised its grid, in a launch that is not cooperative",
        "Launch it with cudaLaunchCooperativeKernel.",
    ),
    "cooperative": (
        "{call}{shape} asks for {asked} cooperative blocks, where {most} can run at once",
        "Multiply cudaOccupancyMaxActiveBlocksPerMultiprocessor by the number of multiprocessors, "
        "and loop over the rest.",
    ),
    "never-freed": ("{leaked} from {allocator} {were} never freed", "Free it with {releaser}."),
    "empty": (
        "{call}{shape} has a dimension of 0, so it did not run",
        "Round the number of blocks up, and skip the launch when there is no work.",
    ),
    "threads": (
        "{call}{shape} asks for {asked} threads in a block, where the limit is {most}",
        "Use smaller blocks and more of them. The grid comes first. Call cudaGetLastError after "
        "a launch.",
    ),
    "dimension": (
        "{call}{shape} has a dimension of {asked}, where the limit is {most}",
        "Only the grid's x may be large. Call cudaGetLastError after a launch.",
    ),
    "shared": (
        "{call}{shape} asks for {asked} bytes of shared memory, where the limit is {most}",
        "Use less, or raise cudaFuncAttributeMaxDynamicSharedMemorySize.",
    ),
    "stream": (
        "{call}{shape} was launched in a stream that does not exist",
        "Create the stream before the launch, and destroy it afterwards.",
    ),
    "kernel-stack": (
        "{who} overflowed its stack",
        "Look for recursion that is endless or very deep, or a huge local array. A GPU thread has "
        "at most 512 KiB.",
    ),
    "host-stack": (
        "host code overflowed its stack",
        "Look for recursion that is endless or very deep, or a huge local array.",
    ),
    "in-kernel": ("a kernel {reason}", "Look for an overrun of a local array."),
    "on-host": (
        "host code crashed on the address {address:#x}",
        "Look for an overrun or a stale pointer in host memory, as with -fsanitize=address.",
    ),
    "recorded": ("{reason}", "Compare the index or the size with what there is."),
    "given-up": ("{reason}", ""),
    "signal": ("the program ended with {signal}", ""),
}


def describe(finding: Finding) -> tuple[str, str]:
    """What happened, and the usual fix."""
    words = _words(finding.facts)
    what, fix = _TEXTS[finding.cause]
    if (
        finding.cause == "wrong-call"
        and finding.facts.get("call") == "cudaFree"
        and words["space"] == "heap"
    ):
        fix += f" {_HEAP_CURE} cudaFree then takes a kernel's blocks."
    return what.format_map(words), fix.format_map(words)


def count(number: int, noun: str = "byte") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _words(facts: Mapping[str, Any]) -> dict[str, Any]:
    words = dict(facts)
    words["address"] = facts.get("address", 0) % 2**64
    for size in ("bytes", "size", "in_use", "limit"):
        words[size] = count(facts.get(size, 0))
    kernel, call, write = facts.get("kernel"), facts.get("call"), facts.get("write")
    words["side"] = f"kernel {kernel}" if kernel else "host code"
    words["who"] = f"{call} in kernel {kernel}" if call and kernel else call or words["side"]
    words["access"] = f"wrote {words['bytes']} to" if write else f"read {words['bytes']} from"
    words["verb"] = "wrote" if write else "read"
    words["end"] = "destination" if write else "source"
    words["most"] = facts.get("limit")
    words["releaser"] = _RELEASERS.get(facts.get("space", ""))
    if str(facts.get("allocator")).endswith("Array"):
        words["releaser"] = "cudaFreeArray"
    words["object"] = _object(facts)
    words["where"] = f"{words['address']:#x}"
    if "start" in facts and "address" in facts:
        words["where"] = f"offset {facts['address'] - facts['start']:,} of {words['object']}"
    if facts["cause"] not in ("outside", "wild"):
        words["where"] = "at " + words["where"]
    if 0 <= facts.get("direction", -1) < len(_DIRECTIONS):
        words["direction"] = "cudaMemcpy" + _DIRECTIONS[facts["direction"]]
    if blocks := facts.get("blocks"):
        words["leaked"] = f"{words['bytes']} in {count(blocks, 'block')}"
        words["were"] = "was" if facts["bytes"] == 1 else "were"
    if "other_write" in facts:
        words |= _other_access(facts)
    if "signal" in facts:
        words["signal"] = signal.Signals(facts["signal"]).name
    return words


def _other_access(facts: Mapping[str, Any]) -> dict[str, str]:
    """Words for the earlier of two accesses that nothing orders."""
    wrote, kernel = facts["other_write"], facts.get("other_kernel")
    words = {
        "other": f"kernel {kernel}" if kernel else facts.get("other_call", ""),
        "other_verb": "wrote" if wrote else "read",
        "other_verbing": "writing" if wrote else "reading",
    }
    if "other_thread" not in facts:
        return words
    words["other_thread"] = f"thread {tuple(facts['other_thread'])}"
    if facts["other_block"] != facts["block"]:
        words["other_thread"] += f" of block {tuple(facts['other_block'])}"
        order = "No barrier spans blocks but grid.sync(): use that, or a second launch."
    elif facts["same_warp"]:
        order = (
            "Put __syncthreads() between them, or __syncwarp() if only one warp is concerned. "
            "volatile orders nothing."
        )
    else:
        order = "Put __syncthreads() between them."
    atomics = "If threads update one value, use an atomic such as atomicAdd."
    return words | {"order": order if facts["atomic"] else f"{order} {atomics}"}


def _object(facts: Mapping[str, Any]) -> str:
    space, size = facts.get("space"), count(facts.get("size", 0))
    if space is None:
        return "a device variable"
    if space == "stack":
        return f"a buffer on the host's stack (at most {size})"
    if name := facts.get("name"):
        return f"the {'host variable' if space == 'host' else _SPACES[space]} '{name}' ({size})"
    return f"{'the' if space == 'dynamic' else 'a'} {_SPACES[space]} ({size})"
