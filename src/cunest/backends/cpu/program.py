"""A compiled module, loaded into this process."""

from __future__ import annotations

import ctypes
import os
import weakref

from cunest.backends.cpu import native
from cunest.compile import elf
from cunest.compile.recipe import MAX_BLOCK, MAX_GRID, Binary, Dim3
from cunest.errors import ArgumentError, CompileError, KernelError

_MAX_PARAMETER_BYTES = 32764


class CpuProgram:
    def __init__(self, binary: Binary) -> None:
        library, fault = native.executor(), native.Fault()
        self.module = library.cunest_cpu_load(binary.image, len(binary.image), fault)
        if not self.module:
            raise CompileError(
                f"could not load the module: {fault.text.decode()}; "
                "TMPDIR must be a folder that allows programs"
            )
        # Not at exit, when another thread may still be running a kernel.
        weakref.finalize(self, library.cunest_cpu_unload, self.module).atexit = False

    def function(self, symbol: str) -> CpuFunction:
        entry = native.executor().cunest_cpu_kernel(self.module, symbol.encode())
        if not entry:
            raise KeyError(symbol)
        return CpuFunction(self, symbol, entry[0])

    def variable(self, symbol: str) -> tuple[int, int]:
        found = native.executor().cunest_cpu_variable(self.module, symbol.encode())
        if not found.address:
            raise KeyError(symbol)
        return found.address, found.size


class CpuFunction:
    spare_shared = native.MAX_SHARED

    def __init__(self, program: CpuProgram, symbol: str, entry: native.Entry) -> None:
        self._program, self._symbol = program, symbol
        self._pointer = ctypes.pointer(entry)
        self._param_bytes: int = entry.param_bytes
        self.max_block: int = min(entry.max_block, MAX_BLOCK[0])

    def launch(self, grid: Dim3, block: Dim3, shared: int, stream: int, params: bytes) -> None:
        self._check_shape(grid, block, shared)
        if len(params) < self._param_bytes or self._param_bytes > _MAX_PARAMETER_BYTES:
            raise ArgumentError(
                f"{self._name()} takes {self._param_bytes} bytes of arguments, got {len(params)}; "
                f"a kernel may take at most {_MAX_PARAMETER_BYTES}"
            )
        gather = os.environ.get("CUNEST_CPU_WARPS") == "gather"
        config = native.Config(grid, block, shared, shared, _workers(), gather)
        fault, module = native.Fault(), self._program.module
        if not native.executor().cunest_cpu_launch(module, self._pointer, config, params, fault):
            raise self._error(fault)

    def relaunch(self, grid: Dim3, block: Dim3, shared: int, params: bytes, fence: object) -> None:
        self.launch(grid, block, shared, 0, params)  # a fence on the CPU is always done

    def _check_shape(self, grid: Dim3, block: Dim3, shared: int) -> None:
        sizes = zip((*grid, *block), MAX_GRID + MAX_BLOCK, strict=True)
        if (
            not all(0 < size <= most for size, most in sizes)
            or block[0] * block[1] * block[2] > self.max_block
            or not 0 <= shared <= self.spare_shared
        ):
            raise ArgumentError(
                f"{self._name()} cannot run as a grid of {grid} blocks of {block} threads with "
                f"{shared} bytes of shared memory; the limits are {MAX_GRID}, {self.max_block} "
                f"threads in {MAX_BLOCK}, and {self.spare_shared} bytes"
            )

    def _name(self) -> str:
        return elf.demangle(self._symbol).removeprefix("void ").partition("(")[0]

    def _error(self, fault: native.Fault) -> KernelError:
        line = fault.at.line()
        message = f"kernel {self._name()} {fault.text.decode(errors='replace')}"
        message += f" at {line}" if line else ""
        message += f", in thread {tuple(fault.thread)} of block {tuple(fault.block)}"
        for verb, site in (("allocated", fault.allocated), ("freed", fault.freed)):
            if place := site.line():
                message += f"; the block was {verb} at {place}"
        return KernelError(message, fault.kind.decode(), *(line or (None, None)))


def _workers() -> int:
    text = os.environ.get("CUNEST_CPU_THREADS") or "0"
    if not text.isdecimal():
        raise ArgumentError(f"CUNEST_CPU_THREADS must be a number of threads, not {text!r}")
    return min(int(text), 256)
