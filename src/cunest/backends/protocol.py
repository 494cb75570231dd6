"""What the rest of cunest needs of a device. Addresses and streams are plain integers."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal, Protocol

from cunest.compile.recipe import Binary, Compiler, Program

DEFAULT_STREAM = 0
LEGACY_STREAM = 1
"""The default stream, for a library to which 0 may mean the per-thread one. DLPack forbids 0."""
PER_THREAD_STREAM = 2
"""This handle names a different stream in each thread."""


class Fence(Protocol):
    """A point in a stream. One that was never recorded is done."""

    def record(self, stream: int) -> None:
        """Move the fence to the present end of `stream`."""

    def record_all(self) -> None:
        """Move the fence past the work that is now queued in every stream of the device.

        It fails, and spoils the capture, while any of them is being captured into a graph.
        """

    def done(self) -> bool:
        """Also true once the device has faulted."""

    def wait(self) -> None:
        """Block, without the GIL. Raises `KernelError` if the device has faulted."""

    def hold(self, stream: int) -> None:
        """Make later work in `stream` wait for the fence."""


class Pinned(Protocol):
    """Host memory that the device can reach at `address`. It is freed with this object."""

    address: int
    view: memoryview


class Device(Hashable, Protocol):
    """One GPU, or the CPU. Copies are queued in `stream`.

    The host memory of a copy, pinned or not, is in use until the stream has passed it. Most drivers
    read ordinary memory before `copy_in` returns, but NVIDIA does not promise that.
    """

    kind: Literal["cuda", "cpu"]
    index: int
    name: str
    total_memory: int
    compiler: Compiler
    survives_faults: bool
    """Whether the device can still be used after a kernel has faulted."""
    sanitized: bool
    """Whether a tool watches kernels that knows only of memory mapped before their launch."""
    owner_slots: int
    """A kernel takes its owner from slot (dynamic shared bytes) % (this number)."""
    own_stream: int
    """For the host's reads and writes of idle nests. It waits for no other stream."""

    def stream_handle(self, stream: object) -> int:
        """The handle of a user's `stream=` argument, or an `ArgumentError`."""

    def fence(self) -> Fence: ...

    def pinned(self, nbytes: int) -> Pinned: ...

    def copy_in(self, target: int, host_source: int, nbytes: int, stream: int) -> None: ...

    def copy_out(self, host_target: int, source: int, nbytes: int, stream: int) -> None: ...

    def copy_within(self, target: int, source: int, nbytes: int, stream: int) -> None: ...

    def zero(self, target: int, nbytes: int, stream: int) -> None: ...

    def store(self, target: int, word: int, stream: int) -> None:
        """Write 32 bits."""

    def wait(self, stream: int) -> None:
        """Block until `stream` is empty, without the GIL."""

    def load(self, binary: Binary) -> Program: ...

    def allocation_site(self, address: int) -> tuple[str, int] | None:
        """The file and line at which a checked kernel allocated a block, where that is known."""

    def driver_calls(self) -> dict[str, int]:
        """Addresses of the driver's functions, for native code. The CPU has none."""
