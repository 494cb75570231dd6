"""A compiled module, loaded into this process."""

from __future__ import annotations

import _ctypes
import ctypes
import os
import tempfile
import weakref
from collections.abc import Iterable

from cunest.backends.cpu import checked, native
from cunest.compile import elf
from cunest.compile.cpu.compiler import kernel_entries
from cunest.compile.cpu.lines import Line, first_line
from cunest.compile.cpu.variables import variables_of
from cunest.compile.recipe import MAX_BLOCK, MAX_GRID, Binary, Dim3
from cunest.errors import ArgumentError, CompileError, KernelError

_MAX_PARAMETER_BYTES = 32764


class CpuProgram:
    def __init__(self, binary: Binary) -> None:
        native.executor()
        self._image = binary.image
        symbols = elf.symbols(binary.image)
        self._symbols = {symbol.name: symbol for symbol in symbols}
        self._entries = kernel_entries(self._symbols)
        self._function_statics = {s.name for s in symbols if s.name[:3] == "_ZZ" and s.is_variable}
        self._variables = {
            found.symbol: found for found in variables_of(symbols) if found.space != "shared"
        }
        try:
            with tempfile.NamedTemporaryFile(prefix="cunest-", suffix=".so") as file:
                file.write(binary.image)
                file.flush()
                library = ctypes.CDLL(file.name)
        except OSError as error:
            raise CompileError(
                f"could not load the module: {error}; TMPDIR must be a folder that allows programs"
            ) from None
        anchor = ctypes.addressof(ctypes.c_char.in_dll(library, "cunest_anchor"))
        self._base = anchor - self._symbols["cunest_anchor"].value
        self._extent = self._symbols["cunest_image_end"].value
        self.checks = None
        if "cunest_checked" in self._symbols:
            self.checks = checked.module_checks(binary.image, symbols, self._base, self._extent)
        # Not at exit, when another thread may still be running a kernel.
        weakref.finalize(self, _ctypes.dlclose, library._handle).atexit = False

    def function(self, symbol: str) -> CpuFunction:
        symbols = self._symbols
        stored = native.Entry.from_address(self._base + symbols[self._entries[symbol]].value)
        entry = native.Entry.from_buffer_copy(stored)
        entry.body = self._base + symbols[symbol].value
        return CpuFunction(self, symbol, entry)

    def variable(self, symbol: str) -> tuple[int, int]:
        # The support object's variables have no labels, nor have a function's static ones.
        if symbol == "cunest_context" or symbol in self._function_statics:
            return self._base + self._symbols[symbol].value, self._symbols[symbol].size
        found = self._variables[symbol]
        return self._base + found.address, found.size

    def line_of(self, trace: Iterable[int]) -> Line | None:
        offsets = [at - self._base for at in trace if 0 <= at - self._base < self._extent]
        return first_line(self._image, offsets)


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
        request = native.Request(self._pointer, params, grid, block, shared, _workers(), gather)
        if self._program.checks is not None:
            request.checks = ctypes.addressof(self._program.checks)
        fault = native.Fault()
        if not native.executor().cunest_cpu_launch(request, fault):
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
        line = self._program.line_of(fault.trace)
        message = f"kernel {self._name()} {fault.text.decode(errors='replace')}"
        message += f" at {line}" if line else ""
        message += f", in thread {tuple(fault.thread)} of block {tuple(fault.block)}"
        for verb, site in (("allocated", fault.allocated), ("freed", fault.freed)):
            if site and (place := checked.line_of_site(site[0])):
                message += f"; the block was {verb} at {place}"
        return KernelError(message, fault.kind.decode(), *(line or (None, None)))


def _workers() -> int:
    text = os.environ.get("CUNEST_CPU_THREADS") or "0"
    if not text.isdecimal():
        raise ArgumentError(f"CUNEST_CPU_THREADS must be a number of threads, not {text!r}")
    return min(int(text), 256)
