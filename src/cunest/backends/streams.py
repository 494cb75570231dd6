"""Streams: from a user's argument to a handle, and waiting for them whatever goes wrong."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Integral

from cunest.backends.protocol import DEFAULT_STREAM, LEGACY_STREAM, Device
from cunest.errors import ArgumentError, Error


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
    return DEFAULT_STREAM if handle == LEGACY_STREAM else int(handle)


def drain(device: Device, stream: int) -> None:
    """For a call that is failing: what it has queued must not land on memory that is reused."""
    with suppress(Error):
        device.wait(stream)


@contextmanager
def waited_for(device: Device) -> Iterator[int]:
    """The device's own stream. The work that is queued in it has ended on leaving."""
    try:
        yield device.own_stream
        device.wait(device.own_stream)
    except BaseException:
        drain(device, device.own_stream)
        raise
