"""From a user's stream to its handle."""

from __future__ import annotations

from numbers import Integral

from cunest.errors import ArgumentError

DEFAULT_STREAM = 0
LEGACY_STREAM = 1
"""The default stream, for a library to which 0 may mean the per-thread one. DLPack forbids 0."""
PER_THREAD_STREAM = 2
"""This handle names a different stream in each thread."""

_LOWEST_ADDRESS = 1 << 20


def handle_of(stream: object) -> int:
    if stream is None:
        return DEFAULT_STREAM
    handle: object = stream
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        answer = protocol() if callable(protocol) else protocol
        if not (isinstance(answer, tuple) and len(answer) == 2 and answer[0] == 0):
            raise ArgumentError(f"stream: __cuda_stream__ gave {answer!r}, not (0, handle)")
        handle = answer[1]
    elif hasattr(stream, "cuda_stream"):  # PyTorch
        handle = stream.cuda_stream
    elif hasattr(stream, "ptr") and hasattr(stream, "wait_event"):  # CuPy
        handle = stream.ptr
    elif type(stream).__name__ in ("CUstream", "cudaStream_t") and hasattr(stream, "__int__"):
        handle = stream.__int__()
    if isinstance(handle, bool) or not isinstance(handle, Integral) or not 0 <= int(handle) < 2**64:
        raise ArgumentError(
            "stream: expected None, a handle, a CuPy or PyTorch stream or an object with "
            f"__cuda_stream__, got {stream!r:.80}"
        )
    if handle is stream and PER_THREAD_STREAM < int(handle) < _LOWEST_ADDRESS:
        raise ArgumentError(
            f"stream: {handle} is no stream's handle; if it is a size of shared memory, the order "
            f"is kernel[grid, block, stream, shared_bytes]: write [grid, block, None, {handle}]"
        )
    return DEFAULT_STREAM if handle == LEGACY_STREAM else int(handle)
