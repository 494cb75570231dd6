"""The CPU as a device. Everything happens at once, so its streams and fences have nothing to do."""

from __future__ import annotations

import ctypes
import mmap
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from cunest.backends.cpu import native
from cunest.backends.cpu.program import CpuProgram
from cunest.backends.protocol import DEFAULT_STREAM
from cunest.backends.streams import handle_of
from cunest.compile.cpu.compiler import CpuCompiler
from cunest.compile.recipe import Binary, Compiler, Program
from cunest.errors import OutOfMemory


class CpuFence:
    def record(self, stream: int) -> None:
        pass

    def record_all(self) -> None:
        pass

    def done(self) -> bool:
        return True

    def wait(self) -> None:
        pass

    def hold(self, stream: int) -> None:
        pass


class CpuPinned:
    def __init__(self, nbytes: int) -> None:
        try:
            memory = mmap.mmap(-1, max(nbytes, 1), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        except OSError as error:
            raise OutOfMemory(f"cannot allocate {nbytes:,} bytes of host memory") from error
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self.view = memoryview(memory)[:nbytes]


class CpuDevice:
    kind: Literal["cuda", "cpu"] = "cpu"
    index = 0
    name = "the CPU"
    survives_faults = True
    sanitized = False
    owner_slots = 1
    own_stream = DEFAULT_STREAM

    def __init__(self) -> None:
        self.total_memory = _physical_memory() // 4 * 3  # the rest is for Python and the system
        self.compiler: Compiler = CpuCompiler()

    def stream_handle(self, stream: object) -> int:
        return handle_of(stream)

    def fence(self) -> CpuFence:
        return CpuFence()

    def pinned(self, nbytes: int) -> CpuPinned:
        return CpuPinned(nbytes)

    def copy_within(self, target: int, source: int, nbytes: int, stream: int) -> None:
        ctypes.memmove(target, source, nbytes)

    def copy_in(self, target: int, host_source: int, nbytes: int, stream: int) -> None:
        ctypes.memmove(target, host_source, nbytes)

    def copy_out(self, host_target: int, source: int, nbytes: int, stream: int) -> None:
        ctypes.memmove(host_target, source, nbytes)

    def zero(self, target: int, nbytes: int, stream: int) -> None:
        ctypes.memset(target, 0, nbytes)

    def store(self, target: int, word: int, stream: int) -> None:
        ctypes.c_uint32.from_address(target).value = word

    def wait(self, stream: int) -> None:
        pass

    def load(self, binary: Binary) -> Program:
        return CpuProgram(binary)

    def allocation_site(self, address: int) -> tuple[str, int] | None:
        return native.executor().cunest_cpu_allocation_site(address).line()

    def driver_calls(self) -> dict[str, int]:
        return {}


def _physical_memory() -> int:
    """The machine's memory, or its container's."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", name).read_text()))
    return total
